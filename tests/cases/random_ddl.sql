-- Random changes to the tables of the schema public. What the server refuses is left out.
CREATE SCHEMA dice;
CREATE SEQUENCE dice.names;
CREATE TYPE public.shade AS ENUM ('first');

CREATE FUNCTION dice.any_of(VARIADIC choices text[]) RETURNS text LANGUAGE sql
RETURN choices[1 + floor(random() * cardinality(choices))];

CREATE FUNCTION dice.any_table() RETURNS text LANGUAGE sql AS $$
    SELECT oid::regclass::text FROM pg_class
    WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'p') ORDER BY random() LIMIT 1
$$;

CREATE FUNCTION dice.any_column(name text) RETURNS text LANGUAGE sql AS $$
    SELECT attname::text FROM pg_attribute
    WHERE attrelid = to_regclass(name) AND attnum > 0 AND NOT attisdropped AND attname <> 'id'
    ORDER BY random() LIMIT 1
$$;

-- A number suits every type that is used here, but the enum.
CREATE FUNCTION dice.write() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    name text := dice.any_table();
    field text := dice.any_column(name);
    id int := random() * 60;
    value text := CASE WHEN field LIKE 'e%' THEN dice.any_of(VARIADIC ARRAY(
        SELECT enumlabel::text FROM pg_enum)) ELSE floor(random() * 1000)::text END;
BEGIN
    SET LOCAL lock_timeout = '100ms';
    EXECUTE format(dice.any_of(
        'INSERT INTO %s (id) VALUES (%s)', 'INSERT INTO %s (id, %3$I) VALUES (%2$s, %4$L)',
        'INSERT INTO %s (id, %3$I) VALUES (%2$s, %4$L)', 'DELETE FROM %s WHERE id = %s',
        'UPDATE %s SET %3$I = %4$L WHERE id %% 9 = %2$s %% 9',
        'UPDATE %s SET id = %2$s WHERE id = %2$s + 7'), name, id, field, value);
EXCEPTION WHEN others THEN
END $$;

-- Returns whether the schema has changed.
CREATE FUNCTION dice.alter() RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    name text := dice.any_table();
    tables int := count(*) FROM pg_tables WHERE schemaname = 'public';
    low int := floor(random() * 6) * 10;
    statement text := CASE WHEN tables < 3 OR tables < 9 AND random() < 0.12 THEN dice.any_of(
        'CREATE TABLE t%3$s (id int PRIMARY KEY, c%3$s int)',
        'CREATE TABLE t%3$s (id int, c%3$s text); INSERT INTO t%3$s VALUES (1, 1), (1, 1)',
        'CREATE TABLE t%3$s (id int PRIMARY KEY, c%3$s int) PARTITION BY RANGE (id);
         CREATE TABLE p%3$s PARTITION OF t%3$s FOR VALUES FROM (%4$s) TO (%4$s + 10)')
    ELSE dice.any_of(
        'ALTER TABLE %s ADD c%3$s int', 'ALTER TABLE %s ADD c%3$s text DEFAULT %3$s',
        'ALTER TABLE %s ADD c%3$s int NOT NULL DEFAULT random() * 100',
        'ALTER TABLE %s ADD e%3$s shade', 'ALTER TABLE %s DROP %I', 'ALTER TABLE %s DROP %I',
        'ALTER TABLE %s RENAME %I TO %2$s_%3$s', 'ALTER TABLE %s RENAME TO t%3$s',
        'ALTER TABLE %s RENAME TO aside; ALTER TABLE %5$s RENAME TO %1$s;
         ALTER TABLE aside RENAME TO %5$s',
        'ALTER TABLE %s ALTER %I TYPE bigint USING length(%2$I::text)',
        'ALTER TABLE %s ALTER %I TYPE text', 'ALTER TABLE %s ALTER %I TYPE varchar(%3$s0)',
        'ALTER TABLE %s ALTER %I SET DEFAULT ''%3$s''', 'ALTER TABLE %s ALTER %I DROP DEFAULT',
        'DELETE FROM %s WHERE %I IS NULL; ALTER TABLE %1$s ALTER %2$I SET NOT NULL',
        'ALTER TABLE %s ALTER %I DROP NOT NULL', 'CREATE INDEX i%3$s ON %1$s (%2$I)',
        'CREATE UNIQUE INDEX i%3$s ON %1$s (%2$I)', 'DROP INDEX %6$s', 'DROP INDEX %6$s',
        'ALTER TABLE %s ADD CONSTRAINT k%3$s CHECK (id %% 10 <> %3$s %% 10) NOT VALID',
        'DELETE FROM %s WHERE id = %4$s; ALTER TABLE %1$s ADD CONSTRAINT k%3$s CHECK (id <> %4$s)',
        'ALTER TABLE %s DROP CONSTRAINT %7$I', 'ALTER TABLE %s DROP CONSTRAINT %7$I',
        'ALTER TYPE shade ADD VALUE ''s%3$s''',
        'ALTER TYPE shade ADD VALUE ''s%3$s'' BEFORE ''first''',
        'CREATE TABLE p%3$s PARTITION OF %1$s FOR VALUES FROM (%4$s) TO (%4$s + 10)',
        'CREATE TABLE p%3$s (LIKE %1$s INCLUDING ALL);
         ALTER TABLE %1$s ATTACH PARTITION p%3$s DEFAULT',
        'ALTER TABLE %5$s DETACH PARTITION %1$s', 'TRUNCATE %s', 'DROP TABLE %s') END;
BEGIN
    SET LOCAL lock_timeout = '100ms';
    PERFORM dice.write() WHERE random() < 0.2;
    EXECUTE format(statement, name, coalesce(dice.any_column(name), 'none'), nextval('dice.names'),
        low, coalesce((SELECT inhparent::regclass::text FROM pg_inherits
            WHERE inhrelid = to_regclass(name)), dice.any_table()),
        (SELECT indexrelid::regclass FROM pg_index
         WHERE indrelid = to_regclass(name) AND NOT indisprimary ORDER BY random() LIMIT 1),
        coalesce((SELECT conname FROM pg_constraint
            WHERE conrelid = to_regclass(name) AND contype = 'c' ORDER BY random() LIMIT 1), 'none'));
    PERFORM dice.write() FROM generate_series(1, 3) WHERE random() < 0.3;
    RETURN true;
EXCEPTION WHEN others THEN
    RETURN false;
END $$;
