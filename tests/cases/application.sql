-- A lending library, with every kind of object that a whole database's subscription carries.
CREATE ROLE librarian LOGIN PASSWORD 'shelves' CONNECTION LIMIT 20;
CREATE ROLE readers;
CREATE ROLE kiosk LOGIN IN ROLE readers;
CREATE ROLE bystander;
ALTER ROLE kiosk SET statement_timeout = '5s';
ALTER DATABASE library OWNER TO librarian;
ALTER DATABASE library SET search_path = lending, public;
ALTER ROLE kiosk IN DATABASE library SET work_mem = '2MB';
COMMENT ON DATABASE library IS 'Who has which book';
REVOKE TEMPORARY ON DATABASE library FROM PUBLIC;

CREATE EXTENSION citext;
CREATE EXTENSION pg_trgm;
CREATE EXTENSION btree_gist;
CREATE EXTENSION file_fdw;
CREATE SCHEMA lending AUTHORIZATION librarian;
GRANT USAGE ON SCHEMA lending TO readers;
ALTER DEFAULT PRIVILEGES FOR ROLE librarian IN SCHEMA lending GRANT SELECT ON TABLES TO readers;
SET ROLE librarian;
SET search_path = lending, public;

CREATE TYPE binding AS ENUM ('paper', 'cloth');
CREATE TYPE shelf AS (room text, place int);
CREATE TYPE ages AS RANGE (subtype = int2);
CREATE DOMAIN isbn AS text CHECK (VALUE ~ '^\d{13}$');
CREATE COLLATION plain (locale = 'C');
CREATE SEQUENCE tickets START 1000 INCREMENT 10;
CREATE FUNCTION new_card() RETURNS text LANGUAGE sql RETURN 'C' || nextval('tickets');

CREATE TABLE books (
    id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    isbn isbn UNIQUE,
    title text COLLATE plain NOT NULL,
    binding binding DEFAULT 'paper',
    shelf shelf,
    suits ages,
    cover oid,
    words tsvector GENERATED ALWAYS AS (to_tsvector('english', title)) STORED
) WITH (fillfactor = 80);
CREATE INDEX ON books USING gin (title gin_trgm_ops);
CREATE INDEX books_in_cloth ON books (lower(title)) WHERE binding = 'cloth';
CREATE STATISTICS books_together ON binding, title FROM books;
COMMENT ON TABLE books IS 'One row for each copy; it''s not a catalogue';
COMMENT ON COLUMN books.cover IS 'A large object';
COMMENT ON INDEX books_isbn_key IS 'From the cover';
COMMENT ON INDEX books_in_cloth IS 'For the rare books room';

CREATE TABLE members (
    id bigserial PRIMARY KEY,
    mail citext NOT NULL UNIQUE,
    card text DEFAULT new_card(),
    login name DEFAULT 'kiosk',
    loan_count int NOT NULL DEFAULT 0 CHECK (loan_count >= 0)
);
ALTER TABLE members ENABLE ROW LEVEL SECURITY;
CREATE POLICY own_row ON members TO readers USING (login = current_user);
GRANT UPDATE (mail) ON members TO kiosk;

CREATE TABLE loans (
    id bigserial,
    day date NOT NULL,
    book int NOT NULL REFERENCES books,
    member bigint NOT NULL REFERENCES members ON DELETE CASCADE,
    PRIMARY KEY (day, id)
) PARTITION BY RANGE (day);
CREATE TABLE loans_2030 PARTITION OF loans FOR VALUES FROM ('2030-01-01') TO ('2031-01-01');
CREATE TABLE loans_other PARTITION OF loans DEFAULT;
CREATE INDEX ON loans (member);
CREATE TABLE rooms (room int, during tstzrange, EXCLUDE USING gist (room WITH =, during WITH &&));

CREATE FUNCTION count_loan() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE lending.members SET loan_count = loan_count + 1 WHERE id = NEW.member;
    RETURN NULL;
END $$;
CREATE TRIGGER counted AFTER INSERT ON loans FOR EACH ROW EXECUTE FUNCTION count_loan();
CREATE PROCEDURE lend(int) SECURITY DEFINER SET search_path = lending LANGUAGE sql
    AS $$ INSERT INTO loans (day, book, member) VALUES (date '2030-06-01' + $1, $1, 1 + $1 % 50) $$;
REVOKE EXECUTE ON PROCEDURE lend FROM PUBLIC;
CREATE AGGREGATE product(numeric) (sfunc = numeric_mul, stype = numeric, initcond = '1');
CREATE FUNCTION same_room(shelf, shelf) RETURNS boolean LANGUAGE sql RETURN $1.room = $2.room;
CREATE OPERATOR ~=~ (function = same_room, leftarg = shelf, rightarg = shelf);
CREATE TEXT SEARCH CONFIGURATION titles (COPY = english);

CREATE VIEW lent WITH (security_barrier) AS
    SELECT title, mail FROM loans JOIN books ON books.id = book JOIN members ON members.id = member;
CREATE RULE never_deleted AS ON DELETE TO lent DO INSTEAD NOTHING;
CREATE MATERIALIZED VIEW bindings AS SELECT binding, count(*) FROM books GROUP BY 1;
CREATE UNIQUE INDEX ON bindings (binding);
CREATE UNLOGGED TABLE searches (words text);

INSERT INTO books (isbn, title, binding, shelf, suits)
SELECT (9780000000000 + g)::text, 'Volume ' || g, (enum_range(NULL::binding))[1 + g % 2],
    ('north', g)::shelf, '[6,99)' FROM generate_series(1, 500) g;
UPDATE books SET cover = lo_from_bytea(0, convert_to(repeat(title, 200000 * (id - 1)), 'UTF8'))
WHERE id <= 2;
INSERT INTO members (mail) SELECT 'Reader' || g || '@example.org' FROM generate_series(1, 50) g;
INSERT INTO rooms VALUES (1, '[2030-01-01,2030-01-02)');
INSERT INTO searches VALUES ('volume');
CALL lend(1);
REFRESH MATERIALIZED VIEW bindings;

RESET ROLE;
CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
CREATE FOREIGN TABLE deliveries (line text) SERVER files OPTIONS (filename '/dev/null');

-- migration
SET ROLE librarian;
BEGIN;
ALTER TYPE binding ADD VALUE 'leather';
ALTER TABLE members ADD joined date NOT NULL DEFAULT '2029-01-01';
ALTER TABLE members RENAME card TO card_number;
CREATE TABLE fines (id serial PRIMARY KEY, member bigint REFERENCES members, amount numeric(6, 2));
INSERT INTO fines (member, amount) SELECT id, 1.5 FROM members WHERE id % 10 = 0;
CREATE OR REPLACE VIEW lent AS SELECT title, mail, day
    FROM loans JOIN books ON books.id = book JOIN members ON members.id = member;
COMMIT;
CREATE TABLE loans_2040 PARTITION OF loans FOR VALUES FROM ('2040-01-01') TO ('2041-01-01');
CREATE INDEX CONCURRENTLY ON members (joined);
UPDATE books SET binding = 'leather' WHERE id = 3;
REFRESH MATERIALIZED VIEW CONCURRENTLY bindings;
CREATE OR REPLACE FUNCTION new_card() RETURNS text LANGUAGE sql RETURN 'D' || nextval('tickets');
ALTER POLICY own_row ON members USING (login = session_user);
CREATE TRIGGER unchanged BEFORE UPDATE ON fines FOR EACH ROW
    EXECUTE FUNCTION suppress_redundant_updates_trigger();
DROP RULE never_deleted ON lent;
COMMENT ON TABLE books IS NULL;
REVOKE UPDATE (mail) ON members FROM kiosk;
SELECT lo_put(cover, 0, 'A new cover') FROM books WHERE id = 1;
SELECT lo_unlink(cover) FROM books WHERE id = 2;
UPDATE books SET cover = lo_from_bytea(0, 'Another') WHERE id = 2;
RESET ROLE;
CREATE ROLE auditor;
GRANT SELECT ON fines TO auditor WITH GRANT OPTION;
ALTER TABLE rooms OWNER TO auditor;
ALTER DATABASE library SET lock_timeout = '9s';
