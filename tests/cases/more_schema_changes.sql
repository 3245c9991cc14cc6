-- What migration tools send, beyond schema-changes.sql, whose rules hold here too. A case with the
-- line "-- whole" needs `tables = *`. One with "-- in place" must not have its older rows loaded
-- again when the WAL is read.

-- case indexes-built-concurrently
-- in place
-- both
create table t (id int primary key, a int, b text)
-- before
insert into t select g, g, 'v' || g from generate_series(1, 50) g
-- after
create index concurrently t_a on t (a) where a > 5
create unique index concurrently t_b on t (lower(b)) include (a)
insert into t values (51, 51, 'w')
reindex table concurrently t
create unique index concurrently t_a_once on t (a)
alter table t add constraint t_a_key unique using index t_a_once
drop index concurrently t_b
insert into t values (52, 52, 'W')
alter index t_a rename to t_large_a

-- case not-valid-then-validate
-- in place
-- both
create table owners (id int primary key); create table pets (id int primary key, owner int, age int)
-- before
insert into owners values (1); insert into pets values (1, 1, 3), (2, 9, -1), (3, 1, null)
-- after
alter table pets add constraint owned foreign key (owner) references owners on delete cascade not valid
alter table pets add constraint aged check (age is not null and age >= 0) not valid
alter table pets add constraint young check (age < 2) not valid
delete from pets where id = 2; update pets set age = 1 where id = 3
alter table pets validate constraint owned
alter table pets validate constraint aged
alter table pets alter age set not null
alter table pets drop constraint aged

-- case default-partition-is-split
-- both
create table t (day date, id int, v text, primary key (day, id)) partition by range (day); create table t_rest partition of t default; create index on t (v)
-- before
insert into t select date '2030-01-01' + g, g, 'v' from generate_series(1, 70) g
-- after
begin; create table t_jan (like t including defaults including indexes); with moved as (delete from t_rest where day < '2030-02-01' returning *) insert into t_jan select * from moved; alter table t attach partition t_jan for values from ('2030-01-01') to ('2030-02-01'); commit
update t set day = day + 20 where id % 7 = 0
create table t_dec partition of t for values from ('2030-12-01') to ('2031-01-01')
insert into t values ('2030-12-24', 1, 'eve')

-- case retention-by-detach
-- both
create table t (id int primary key, v int) partition by range (id); create table t1 partition of t for values from (0) to (10); create table t2 partition of t for values from (10) to (20); create table t3 partition of t for values from (20) to (30)
-- before
insert into t select g, g from generate_series(0, 29) g
-- after
alter table t detach partition t1 concurrently
update t1 set v = 0
alter table t detach partition t2; drop table t2
create table t2 partition of t for values from (0) to (20)
insert into t values (5, 5), (15, 15)

-- case partitioned-table-is-altered
-- both
create table t (id int, kind int, old text, primary key (id, kind)) partition by list (kind); create table t1 partition of t for values in (1); create table t2 partition of t for values in (2) partition by hash (id); create table t20 partition of t2 for values with (modulus 1, remainder 0)
-- before
insert into t values (1, 1, 'a'), (2, 2, 'b')
-- after
alter table t add score int not null default 7, drop old
insert into t values (3, 1, 1), (4, 2, 2)
alter table t rename score to points
create index t_points on only t (points)
create index concurrently t1_points on t1 (points)
create index t2_points on t2 (points)
alter index t_points attach partition t1_points; alter index t_points attach partition t2_points
alter table t add constraint positive check (points > 0)
update t set kind = 3 - kind

-- case tables-swapped-by-rename
-- both
create table t (id serial primary key, v text)
-- before
insert into t (v) values ('a'), ('b')
-- after
create table t_new (id bigint primary key, v text, w int default 3); insert into t_new select * from t
insert into t (v) values ('c'); insert into t_new values (3, 'c')
begin; alter table t rename to t_old; alter table t_new rename to t; alter table t alter id set default nextval('t_id_seq'); alter sequence t_id_seq as bigint owned by t.id; alter index t_pkey rename to t_old_pkey; alter index t_new_pkey rename to t_pkey; commit
insert into t (v) values ('d')
drop table t_old

-- case two-tables-exchange-names
-- in place
-- both
create table a (id int primary key, v text); create table b (id int primary key, v text)
-- before
insert into a values (1, 'a'); insert into b values (1, 'b'), (2, 'b')
-- after
begin; alter table a rename to c; alter table b rename to a; alter table c rename to b; commit
insert into a values (3, 'b'); insert into b values (2, 'a')

-- case column-swapped-by-rename
-- both
create table t (id int primary key, v text)
-- before
insert into t select g, 'v' || g from generate_series(1, 20) g
-- after
alter table t add id_new bigint
update t set id_new = id where id <= 10
update t set id_new = id where id > 10
create unique index concurrently t_id_new on t (id_new)
begin; alter table t drop constraint t_pkey; alter table t rename id to id_old; alter table t rename id_new to id; alter table t add constraint t_pkey primary key using index t_id_new; alter table t drop id_old; commit
insert into t values ('late', 5000000000); delete from t where id = 3

-- case columns-come-and-go-in-place
-- in place
-- both
create table t (id int primary key, a varchar(5), b int, c int)
-- before
insert into t values (1, 'x', 1, 2), (2, 'y', 3, 4)
-- after
alter table t add flags jsonb not null default '{"new": true}', add tags text[] default '{a,"b c"}'
alter table t alter flags drop default
alter table t alter a type varchar(50)
insert into t values (3, 'rather longer', 5, 6, '1')
begin; alter table t rename b to d; alter table t rename c to b; alter table t rename d to c; commit
alter table t drop a
update t set b = b + 1 where id = 3

-- case tables-and-schemas-move
-- whole
-- both
create table t (id serial primary key, v text)
-- before
insert into t (v) values ('a')
-- after
create schema archive; alter table t set schema archive
insert into archive.t (v) values ('b')
create table t (id int primary key); insert into t values (1)
alter schema archive rename to "Old Stuff"
insert into "Old Stuff".t (v) values ('c')
create schema passing; create table passing.t as select 1 as id
drop schema passing cascade

-- case serial-becomes-identity
-- both
create table t (id serial primary key, n int not null, v text)
-- before
insert into t (n) values (1), (2)
-- after
begin; alter table t alter id drop default; drop sequence t_id_seq; alter table t alter id add generated by default as identity (start 100); commit
insert into t (n) values (3)
alter table t alter id set generated always, alter n add generated by default as identity (increment 5 start 10)
insert into t (v) values ('x')
alter table t add extra bigint generated always as identity
alter table t alter n drop identity

-- case tightened-after-backfill
-- in place
-- both
create table t (id int primary key, mail text, name text)
-- before
insert into t values (1, 'a', 'one'), (2, 'a', null), (3, 'b', 'three')
-- after
insert into t values (4, 'b', null)
begin; delete from t where id in (2, 4); alter table t alter name set not null, alter name set default 'none', add unique (mail) deferrable; commit
insert into t values (5, 'c')

-- case enum-is-replaced
-- both
create type state as enum ('new', 'odd', 'done'); create table t (id int primary key, s state default 'new')
-- before
insert into t values (1, 'odd'), (2, 'done')
-- after
begin; update t set s = 'new' where s = 'odd'; alter type state rename to state_old; create type state as enum ('new', 'done', 'lost'); alter table t alter s drop default, alter s type state using s::text::state, alter s set default 'lost'; drop type state_old; commit
insert into t values (3)

-- case new-types-for-new-columns
-- both
create table t (id int primary key)
-- before
insert into t values (1)
-- after
begin; create domain percent as int check (value between 0 and 100); create type spot as (x int, y int); create type size as enum ('s', 'l'); alter table t add p percent, add at spot, add s size default 'l'; insert into t values (2, 50, (1, 2), 's'); commit
alter domain percent drop constraint percent_check
insert into t values (3, 150)
alter type spot add attribute z int
insert into t values (4, 1, (1, 2, 3))

-- case generated-column-is-added
-- both
create table t (id int primary key, a int)
-- before
insert into t values (1, 2)
-- after
alter table t add twice int generated always as (a * 2) stored, add last text
insert into t (id, a, last) values (2, 3, 'z')
alter table t add thrice int generated always as (a * 3) stored
alter table t alter twice drop expression
update t set twice = 0 where id = 1

-- case dropped-and-made-again
-- both
create table t (id int primary key, v text); create table child (id int primary key, t int references t)
-- before
insert into t values (1, 'old'); insert into child values (1, 1)
-- after
begin; insert into t values (2, 'old'); drop table t cascade; create table t (v int, id text primary key); insert into t values (1, 'new'); commit
insert into child values (2, 77)
create table brief (id int primary key); insert into brief values (1)
drop table brief

-- case odd-names
-- both
create table "T ""1"".x" ("select" int primary key, "a'b" text)
-- after
alter table "T ""1"".x" add "ü; --" text default E'it''s \\ $$'
create table "*?[ 表" ("%s {name}" int primary key check ("%s {name}" > 0))
insert into "*?[ 表" values (1); insert into "T ""1"".x" values (1, 'x')
create index "USING ""i" on "T ""1"".x" ("ü; --")
alter table "T ""1"".x" rename "a'b" to "{part}"

-- case views-in-the-way
-- whole
-- both
create table t (id int primary key, a int, b int); create view v as select id, a, b from t; create view w as select a from v
-- before
insert into t values (1, 2, 3)
-- after
begin; drop view w, v; alter table t alter a type numeric(9, 2), drop b; create view v as select id, a from t; create view w as select a from v; commit
insert into t values (2, 2.5)

-- case inheritance-and-persistence
-- both
create table base (id int primary key, v text); create unlogged table draft (id int primary key)
-- before
insert into base values (1, 'a')
-- after
insert into draft values (1)
create table heir (own int, primary key (id)) inherits (base); insert into heir values (2, 'b', 3)
alter table base add w int default 9
alter table draft set logged
insert into draft values (2)
alter table heir no inherit base
alter table base drop v
insert into heir values (3, 'c', 4, 5)

-- case index-made-again-under-its-name
-- both
create table t (id int primary key with (fillfactor = 50), a text, b text, c text, gone bool); create index t_a on t (a); create unique index t_b on t (b); create unique index t_c on t (c)
-- before
insert into t values (1, 'a', 'b', 'c', true)
-- after
begin; drop index t_a, t_b, t_c; create unique index t_a on t (a); create index t_b on t (b); create unique index t_c on t (c) where not gone; commit
insert into t values (2, 'other', 'b', 'c', false)
alter index t_pkey set (fillfactor = 60)

-- case domain-defaults-fill-no-older-row
-- both
create domain five as int default 5; create table t (id int primary key)
-- before
insert into t values (1)
-- after
alter table t add x five default null
create domain late as int
alter table t add y late
alter domain late set default 7
insert into t values (2)

-- case partitions-differ-from-their-parent
-- whole
-- both
create table t (id int primary key) partition by list (id); create table t1 partition of t for values in (1)
-- after
alter table t add constraint small check (id < 9) not valid
create table t2 partition of t for values in (2)
create trigger quiet before update on t for each row execute function suppress_redundant_updates_trigger()
alter table t1 disable trigger quiet
insert into t values (1), (2)

-- case same-words-for-other-objects
-- whole
-- both
create sequence s; create function f() returns int language sql immutable return 9; create table t (id int primary key); create view v as select id from t; create table d (id int primary key default nextval('s') constraint low check (id < 999 * f()))
-- before
insert into t values (1)
-- after
begin; create table t2 (id int primary key); insert into t2 values (1), (2); alter table t rename to t_old; alter table t2 rename to t; create or replace view v as select id from t; commit
begin; alter sequence s rename to s_old; create sequence s start 1000; alter table d alter id set default nextval('s'); commit
begin; alter function f rename to f_old; create function f() returns int language sql immutable return 8; alter table d drop constraint low, add constraint low check (id < 999 * f()); commit
insert into d default values

-- case partition-made-after-an-unchecked-constraint
-- whole
-- both
create table t (id int primary key) partition by range (id); create table low partition of t for values from (0) to (10)
-- before
insert into t values (3); alter table t add constraint k check (id <> 3) not valid
-- after
create table rest (like t including all); alter table t attach partition rest default
insert into t values (20)

-- case column-dropped-after-a-detach
-- whole
-- both
create table t (id int primary key, v text, w text) partition by range (id); create table low partition of t for values from (0) to (10); create table rest partition of t default
-- before
insert into t values (1, 'kept', 'too'), (20, 'lost', 'here')
-- after
begin; alter table t detach partition low; alter table t drop v; commit
insert into low values (2, 'new', 'row')

-- case constraints-dropped-around-a-detach
-- whole
-- both
create table owners (id int primary key); create table t (id int primary key, owner int constraint owned references owners, constraint early check (id <> 5), constraint late check (id <> 6), constraint kept check (id <> 7)) partition by range (id); create table low partition of t for values from (0) to (10)
-- before
insert into owners values (1); insert into t values (1, 1)
-- after
begin; alter table t drop constraint early, drop constraint owned; alter table t detach partition low; alter table low drop constraint late; commit
insert into low values (5, 2), (6, 1)

-- case labels-renumbered
-- whole
-- both
create type shade as enum ('dark', 'light'); create table t (id int primary key, v shade)
-- before
insert into t values (1, 'dark')
-- after
do $$ begin for n in 1..20 loop execute format('alter type shade add value %L before %L', 's' || n, 'light'); end loop; end $$
insert into t values (2, 's20')
do $$ begin for n in 21..30 loop execute format('alter type shade add value %L before %L', 's' || n, 'light'); end loop; end $$
insert into t values (3, 's30')
alter type shade add value 'late' after 's3'
insert into t values (4, 'late')

-- case required-column-dropped-after-a-detach
-- whole
-- both
create table t (id int primary key, v text not null) partition by range (id); create table low partition of t for values from (0) to (10); create table rest partition of t default
-- before
insert into t values (1, 'kept'), (20, 'lost')
-- after
begin; alter table t detach partition low; alter table t drop v; insert into t values (21); commit
insert into t values (22)
insert into low values (2, 'new')
