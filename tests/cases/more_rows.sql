-- Further cases, under the rules at the head of rows.sql.

-- case large-key-left-alone
-- both
create table t (id text primary key, hits int, doc text); alter table t alter id set storage external, alter doc set storage external
-- before
insert into t select string_agg(md5(g::text), ''), 0, repeat('d', 9000) from generate_series(1, 70) g
-- after
update t set hits = 1
insert into t select string_agg(md5(g::text), ''), 0, '' from generate_series(2, 71) g
delete from t where hits = 0

-- case keyless-with-large-and-incomparable-values
-- both
create table t (n int, doc text, j json, p point, f float8); alter table t alter doc set storage external; create table u (code int not null unique, note text)
-- before
insert into t values (1, repeat('k', 9000), '{"a": 1}', '(1,2)', 'nan'), (2, null, '[]', null, '-0'); insert into u values (1, 'x'), (2, 'y')
-- after
update t set n = 3 where n = 1
delete from t where n = 2
update u set code = 3 where code = 1

-- case rewrite-changes-the-keys
-- both
create table t (id int primary key, v int); create table quiet (id int primary key)
-- before
insert into t values (1, 1), (2, 2); insert into quiet values (1)
-- after
update t set v = 5 where id = 1
alter table t alter id type int using id * 10
update t set v = 6 where id = 20
delete from t where id = 10

-- case tables-trade-names
-- both
create table live (id int primary key, v text); create table staged (id int primary key, v text)
-- before
insert into live values (1, 'old')
-- after
insert into staged values (1, 'new'), (2, 'new')
begin; alter table live rename to spare; alter table staged rename to live; alter table spare rename to staged; commit
update live set v = 'newer' where id = 2
truncate staged

-- case table-made-again
-- both
create table t (id int primary key, v text)
-- before
insert into t values (1, 'old'), (2, 'old')
-- after
begin; drop table t; create table t (id int primary key, v text); insert into t values (2, 'new'), (3, 'new'); commit
update t set v = 'newer' where id = 3

-- case column-dropped-and-added-again
-- both
create table t (id int primary key, v text)
-- before
insert into t values (1, 'old'), (2, 'old')
-- after
alter table t drop v; alter table t add v text
update t set v = 'new' where id = 1

-- case merge-copy-and-partitions-of-partitions
-- both
create table t (id int primary key, v text) partition by range (id); create table low partition of t for values from (0) to (100) partition by hash (id); create table even partition of low for values with (modulus 2, remainder 0); create table odd partition of low for values with (modulus 2, remainder 1); create table rest partition of t default
-- before
insert into t select g, 'first' from generate_series(90, 110) g
-- after
merge into t using generate_series(80, 100) g on id = g when matched and g % 2 = 0 then delete when matched then update set v = 'merged' when not matched then insert values (g, 'new')
update t set id = id - 50 where id > 105
truncate low

-- case messages-and-transactions-without-rows
-- both
create table t (id int primary key)
-- after
select pg_logical_emit_message(false, 'tailrace', 'wait'), pg_logical_emit_message(true, 'other', '\x00ff'::bytea)
begin; select pg_logical_emit_message(true, 'tailrace', 'origin elsewhere west'); insert into t values (1); commit
begin; create temporary table scratch as select 1; insert into t values (2); analyze t; commit
select pg_replication_origin_create(current_database()); select pg_replication_origin_session_setup(current_database())
insert into t values (3)
