SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA tailrace;
COMMENT ON SCHEMA tailrace IS 'Tailrace''s record of what it has replicated into this database. Back it up and restore it with the rows. Change it only through the tailrace command.';
CREATE FUNCTION tailrace.drop_unfinished_index(name text) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    IF EXISTS (SELECT FROM pg_index WHERE indexrelid = to_regclass(name) AND NOT indisvalid)
    THEN EXECUTE 'DROP INDEX ' || name::regclass; END IF;
END $$;
CREATE FUNCTION tailrace.empty_tables(tables regclass[]) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    names text[] := ARRAY(SELECT CASE WHEN relkind = 'r' THEN 'ONLY ' ELSE '' END
        || oid::regclass::text FROM pg_class WHERE oid = ANY (tables::oid[]));
    name text;
BEGIN
    EXECUTE 'TRUNCATE ' || array_to_string(names, ', ');
EXCEPTION WHEN feature_not_supported OR insufficient_privilege THEN
    -- A foreign key from some other table forbids TRUNCATE, even under the replica role.
    FOREACH name IN ARRAY names LOOP EXECUTE 'DELETE FROM ' || name; END LOOP;
END $$;
CREATE FUNCTION tailrace.key_is_taken() RETURNS boolean
    LANGUAGE plpgsql
    AS $$
BEGIN
    RAISE unique_violation USING MESSAGE = 'its key is that of a row from another source';
END $$;
CREATE FUNCTION tailrace.tailrace_fence_67fd9906_e7b1855b() RETURNS trigger
    LANGUAGE plpgsql
    AS $$BEGIN RAISE read_only_sql_transaction USING MESSAGE = 'Tailrace has fenced the table ' || TG_TABLE_NAME || ' against writes', HINT = 'Subscription orders takes them on node west.'; END$$;
CREATE FUNCTION tailrace.wrong_count(bigint) RETURNS void
    LANGUAGE plpgsql
    AS $_$
BEGIN
    RAISE 'a change to one row found %', $1
        USING ERRCODE = 'TR001';
END $_$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE tailrace.copies (
    cluster text NOT NULL,
    subscription text NOT NULL,
    table_name text NOT NULL,
    "position" pg_lsn NOT NULL,
    fingerprint bigint NOT NULL,
    pages int8multirange NOT NULL,
    stage text NOT NULL,
    row_count bigint NOT NULL
);
COMMENT ON TABLE tailrace.copies IS 'The pages that unfinished loads have copied, so that they can resume.';
CREATE TABLE tailrace.courses (
    cluster text NOT NULL,
    subscription text NOT NULL,
    course jsonb NOT NULL
);
COMMENT ON TABLE tailrace.courses IS 'Which node has the writing role, in case a data_dir is lost.';
CREATE TABLE tailrace.exceptions (
    id bigint NOT NULL,
    recorded_at timestamp with time zone DEFAULT now() NOT NULL,
    cluster text NOT NULL,
    subscription text NOT NULL,
    table_name text NOT NULL,
    source_position pg_lsn NOT NULL,
    source_time timestamp with time zone NOT NULL,
    source_xid bigint NOT NULL,
    operation text NOT NULL,
    reason text NOT NULL,
    applied boolean NOT NULL,
    state text NOT NULL,
    sqlstate text,
    message text NOT NULL,
    old_row jsonb,
    new_row jsonb,
    target_row jsonb,
    change bytea NOT NULL,
    rule text
);
COMMENT ON TABLE tailrace.exceptions IS 'Each conflict and each rejected change. See tailrace exceptions.';
COMMENT ON COLUMN tailrace.exceptions.applied IS 'Whether the change was written all the same.';
ALTER TABLE tailrace.exceptions ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME tailrace.exceptions_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE tailrace.foreign_keys (
    cluster text NOT NULL,
    table_oid regclass NOT NULL,
    name text NOT NULL,
    referenced regclass NOT NULL,
    restoration text,
    validation text
);
COMMENT ON TABLE tailrace.foreign_keys IS 'Foreign keys that a load has set aside or must validate, with the statements that do so.';
CREATE TABLE tailrace.format (
    version integer NOT NULL
);
COMMENT ON TABLE tailrace.format IS 'The version of this schema, which tailrace migrate raises.';
CREATE TABLE tailrace.ignored (
    id bigint NOT NULL,
    cluster text NOT NULL,
    subscription text NOT NULL,
    table_name text NOT NULL,
    source_position pg_lsn NOT NULL,
    source_time timestamp with time zone NOT NULL,
    source_xid bigint NOT NULL,
    changes bigint NOT NULL,
    reason text NOT NULL
);
COMMENT ON TABLE tailrace.ignored IS 'The transactions that were left out on purpose, with a row for each table that they changed.';
ALTER TABLE tailrace.ignored ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME tailrace.ignored_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE tailrace.loads (
    cluster text NOT NULL,
    subscription text NOT NULL,
    epoch bigint DEFAULT 0 NOT NULL,
    edition bigint DEFAULT 0 NOT NULL
);
COMMENT ON TABLE tailrace.loads IS 'A row for each subscription, which keeps out the loads of an earlier process.';
CREATE TABLE tailrace.merged (
    cluster text NOT NULL,
    subscription text NOT NULL,
    xid bigint NOT NULL,
    "position" pg_lsn
);
COMMENT ON TABLE tailrace.merged IS 'How far a switchback has merged the stranded transactions.';
CREATE TABLE tailrace.monitor (
    cluster text NOT NULL,
    subscription text NOT NULL,
    started_at timestamp with time zone NOT NULL,
    ended_at timestamp with time zone NOT NULL,
    state text NOT NULL,
    transactions bigint NOT NULL,
    rows bigint NOT NULL,
    peak_lag_seconds double precision,
    peak_queue_bytes bigint,
    capture_seconds double precision,
    capture_transaction_seconds double precision,
    queue_seconds double precision,
    apply_seconds double precision,
    end_to_end_seconds double precision,
    total_seconds double precision,
    heartbeat_seconds double precision,
    total_buckets bigint[] NOT NULL,
    capture jsonb,
    apply jsonb
);
COMMENT ON TABLE tailrace.monitor IS 'Throughput and latencies over time. See tailrace history.';
CREATE TABLE tailrace.objects (
    cluster text NOT NULL,
    subscription text NOT NULL,
    key text NOT NULL,
    name text NOT NULL,
    facts text NOT NULL,
    digest bigint NOT NULL,
    contents text DEFAULT ''::text NOT NULL,
    schema_name text DEFAULT ''::text NOT NULL
);
COMMENT ON TABLE tailrace.objects IS 'The objects of the source as this database last took them up. Schema changes are found against it.';
CREATE TABLE tailrace.progress (
    cluster text NOT NULL,
    subscription text NOT NULL,
    epoch bigint DEFAULT 0 NOT NULL,
    incarnation bigint DEFAULT 0 NOT NULL,
    generation bigint DEFAULT 0 NOT NULL,
    "position" pg_lsn DEFAULT '0/0'::pg_lsn NOT NULL,
    spill_position pg_lsn DEFAULT '0/0'::pg_lsn NOT NULL,
    anchor bytea DEFAULT '\x'::bytea NOT NULL,
    spill_anchor bytea DEFAULT '\x'::bytea NOT NULL,
    forebear bigint DEFAULT 0 NOT NULL,
    source_identity text DEFAULT ''::text NOT NULL,
    target text DEFAULT ''::text NOT NULL,
    paused boolean DEFAULT false NOT NULL,
    delay_nanoseconds bigint DEFAULT 0 NOT NULL,
    seal bigint DEFAULT 0 NOT NULL,
    ticket bigint DEFAULT 0 NOT NULL
)
WITH (fillfactor='10');
COMMENT ON TABLE tailrace.progress IS 'How far each subscription has applied. It commits with the rows, so changing it loses or repeats transactions.';
COMMENT ON COLUMN tailrace.progress.epoch IS 'Raised each time that apply connects. Writes under an earlier one fail.';
COMMENT ON COLUMN tailrace.progress."position" IS 'The end of the last applied commit, in the WAL of the source.';
CREATE TABLE tailrace.skips (
    cluster text NOT NULL,
    subscription text NOT NULL,
    "position" pg_lsn NOT NULL
);
COMMENT ON TABLE tailrace.skips IS 'The transactions that apply is to pass over. See tailrace skip.';
CREATE TABLE tailrace.stripes (
    cluster text NOT NULL,
    subscription text NOT NULL,
    node text NOT NULL,
    stripe integer NOT NULL
);
COMMENT ON TABLE tailrace.stripes IS 'Which values of the sequences each node takes, where several write.';
CREATE TABLE tailrace.tables (
    cluster text NOT NULL,
    subscription text NOT NULL,
    table_name text NOT NULL,
    state text NOT NULL,
    phase text NOT NULL,
    detail text NOT NULL,
    contents text NOT NULL,
    "position" pg_lsn NOT NULL,
    table_oid regclass NOT NULL,
    retry_after timestamp with time zone NOT NULL,
    method text NOT NULL,
    columns text[] DEFAULT '{}'::text[] NOT NULL,
    target_name text DEFAULT ''::text NOT NULL,
    share text DEFAULT ''::text NOT NULL,
    mapping bigint DEFAULT 0 NOT NULL,
    cut jsonb
);
COMMENT ON TABLE tailrace.tables IS 'The state of each subscribed table, as tailrace status shows it.';
INSERT INTO tailrace.courses VALUES ('shop', 'orders', '{"home": "east", "move": ["none", "none", false, false, false, 0, "", "", [0, 0, 0, 0, 0, false]], "term": 1, "serial": 13, "source": "west", "members": [["east", "follows", "as_it_is", 1798744357398974, true]], "handover": [50973872, 0, 0, 50335064, 0, false], "turned_by": 1798744357398974}');
INSERT INTO tailrace.exceptions OVERRIDING SYSTEM VALUE VALUES (1, '2026-12-31 19:12:46.81014+00', 'shop', 'orders', 'public.orders', '0/3011E30', '2026-12-31 19:12:46.680756+00', 789, 'update', 'notfound', false, 'kept', NULL, 'the target does not have the row, so something else has changed the table', '{"id": 2}', '{"id": 2, "note": "first", "amount": 0}', NULL, '\x722e3bb50103006e0000007075626c6963006f7264657273000000030069640070675f636174616c6f6700696e743400ffffffff011700616d6f756e740070675f636174616c6f6700696e743400ffffffff0017006e6f74650070675f636174616c6f67007465787400ffffffff0019005554463800000000000000001900000000000004000000020000000400000000000000056669727374', 'key');
INSERT INTO tailrace.format VALUES (8);
INSERT INTO tailrace.loads VALUES ('shop', 'orders', 1, 1);
INSERT INTO tailrace.objects VALUES ('shop', 'orders', '1259:16385', 'orders', '{"set":{},"kind":"TABLE","name":"orders","parts":{"a1":{"set":{"type":"integer","not null":"yes"},"kind":"column","name":"id","order":1,"modifier":-1,"type_key":23},"a2":{"set":{"type":"integer"},"kind":"column","name":"amount","order":2,"modifier":-1,"type_key":23},"a3":{"set":{"type":"text"},"kind":"column","name":"note","order":3,"modifier":-1,"type_key":25,"usual storage":"EXTENDED"},"i16390":{"set":{},"kind":"key","name":"orders_pkey","method":"USING btree (id)","unique":"UNIQUE","promotion":"PRIMARY KEY","definition":"PRIMARY KEY (id)","identifies":true}},"schema":"public"}', -5219164114528023339, '', 'public');
INSERT INTO tailrace.objects VALUES ('shop', 'orders', '2615:2200', 'public', '{"set":{},"kind":"SCHEMA","name":"public","parts":{},"schema":""}', 6971934479279790305, '', '');
INSERT INTO tailrace.objects VALUES ('shop', 'orders', 'cover', '', '{"kind":"COVER","schema":"","name":"","database":"7725541690202081906 16384","has_begun":true}', -928480811203830573, 'again', '');
INSERT INTO tailrace.progress VALUES ('shop', 'orders', 2, 6012430316443995497, 1, '0/3011E30', '0/0', '\x301e010300000000b48a04cff2630600001e010300000000b48a04cff2630600', '\x', 0, '7725541690202081906 16384 00000001', 'east', true, 0, 1798744357398974, 1798744357398974);
INSERT INTO tailrace.tables VALUES ('shop', 'orders', 'public.orders', 'active', 'active', '', 'ours', '0/0', 'public.orders', '1970-01-01 00:00:00+00', 'copy', '{id,note,amount}', 'public.orders', '', 0, NULL);
SELECT pg_catalog.setval('tailrace.exceptions_id_seq', 1, true);
SELECT pg_catalog.setval('tailrace.ignored_id_seq', 1, false);
ALTER TABLE ONLY tailrace.copies
    ADD CONSTRAINT copies_pkey PRIMARY KEY (cluster, subscription, table_name);
ALTER TABLE ONLY tailrace.courses
    ADD CONSTRAINT courses_pkey PRIMARY KEY (cluster, subscription);
ALTER TABLE ONLY tailrace.exceptions
    ADD CONSTRAINT exceptions_pkey PRIMARY KEY (id);
ALTER TABLE ONLY tailrace.foreign_keys
    ADD CONSTRAINT foreign_keys_pkey PRIMARY KEY (cluster, table_oid, name);
ALTER TABLE ONLY tailrace.format
    ADD CONSTRAINT format_pkey PRIMARY KEY (version);
ALTER TABLE ONLY tailrace.ignored
    ADD CONSTRAINT ignored_pkey PRIMARY KEY (id);
ALTER TABLE ONLY tailrace.loads
    ADD CONSTRAINT loads_pkey PRIMARY KEY (cluster, subscription);
ALTER TABLE ONLY tailrace.merged
    ADD CONSTRAINT merged_pkey PRIMARY KEY (cluster, subscription, xid);
ALTER TABLE ONLY tailrace.objects
    ADD CONSTRAINT objects_pkey PRIMARY KEY (cluster, subscription, key);
ALTER TABLE ONLY tailrace.progress
    ADD CONSTRAINT progress_pkey PRIMARY KEY (cluster, subscription);
ALTER TABLE ONLY tailrace.skips
    ADD CONSTRAINT skips_pkey PRIMARY KEY (cluster, subscription, "position");
ALTER TABLE ONLY tailrace.stripes
    ADD CONSTRAINT stripes_cluster_subscription_stripe_key UNIQUE (cluster, subscription, stripe);
ALTER TABLE ONLY tailrace.stripes
    ADD CONSTRAINT stripes_pkey PRIMARY KEY (cluster, subscription, node);
ALTER TABLE ONLY tailrace.tables
    ADD CONSTRAINT tables_pkey PRIMARY KEY (cluster, subscription, table_name);
CREATE INDEX monitor_times ON tailrace.monitor USING btree (ended_at);
CREATE INDEX object_names ON tailrace.objects USING hash (name);
CREATE UNIQUE INDEX one_writer ON tailrace.tables USING btree (target_name) WHERE ((contents <> 'foreign'::text) AND (phase <> 'gone'::text) AND (target_name <> ''::text) AND (share = ''::text));
CREATE INDEX open_exceptions ON tailrace.exceptions USING btree (state, table_name, source_position) WHERE (state = ANY (ARRAY['stopped'::text, 'kept'::text, 'forced'::text]));
CREATE INDEX writers ON tailrace.tables USING btree (target_name);
