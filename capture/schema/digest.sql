-- A number that changes whenever the facts of store/schema/facts.h might. $1 is whether the whole
-- database counts. Temporary tables, and Tailrace's own, do not.
WITH
passing AS (SELECT ARRAY(SELECT oid FROM pg_namespace
    WHERE nspname ~ '^(pg_toast$|pg_(toast_)?temp_|tailrace$)') AS schemas),
lasting AS (SELECT oid, xmin FROM pg_class, passing
    WHERE oid >= 16384 AND relnamespace <> ALL (schemas)),
versions (xmin) AS (
    SELECT xmin FROM lasting
    UNION ALL SELECT xmin FROM pg_attribute
        WHERE attrelid >= 16384 AND attnum > 0 AND attrelid IN (SELECT oid FROM lasting)
    UNION ALL SELECT xmin FROM pg_attrdef WHERE adrelid IN (SELECT oid FROM lasting)
    UNION ALL SELECT xmin FROM pg_index
        WHERE indexrelid >= 16384 AND indrelid IN (SELECT oid FROM lasting)
    UNION ALL SELECT xmin FROM pg_sequence WHERE seqrelid IN (SELECT oid FROM lasting)
    UNION ALL SELECT xmin FROM pg_rewrite
        WHERE oid >= 16384 AND ev_class IN (SELECT oid FROM lasting)
    UNION ALL SELECT xmin FROM pg_trigger WHERE tgrelid IN (SELECT oid FROM lasting)
    UNION ALL SELECT xmin FROM pg_depend WHERE classid = 1259 AND deptype = 'a'
        AND objid = ANY (ARRAY(SELECT seqrelid FROM pg_sequence JOIN lasting ON oid = seqrelid))
    UNION ALL SELECT xmin FROM pg_constraint, passing
        WHERE oid >= 16384 AND connamespace <> ALL (schemas)
    UNION ALL SELECT xmin FROM pg_type, passing WHERE oid >= 16384 AND typnamespace <> ALL (schemas)
    UNION ALL SELECT xmin FROM pg_proc, passing WHERE oid >= 16384 AND pronamespace <> ALL (schemas)
    UNION ALL SELECT xmin FROM pg_namespace, passing WHERE oid <> ALL (schemas)
    UNION ALL SELECT xmin FROM pg_inherits
    UNION ALL SELECT xmin FROM pg_enum
    UNION ALL SELECT xmin FROM pg_extension
    UNION ALL SELECT xmin FROM pg_statistic_ext
    UNION ALL SELECT xmin FROM pg_collation WHERE oid >= 16384),
further (xmin) AS (
    SELECT xmin FROM pg_description WHERE objoid >= 16384 OR objoid = 2200
    UNION ALL SELECT xmin FROM pg_shdescription
    UNION ALL SELECT xmin FROM pg_policy
    UNION ALL SELECT xmin FROM pg_default_acl
    UNION ALL SELECT xmin FROM pg_auth_members
    UNION ALL SELECT xmin FROM pg_db_role_setting
    UNION ALL SELECT xmin FROM pg_database WHERE datname = current_database()
    UNION ALL SELECT xmin FROM pg_largeobject_metadata
    UNION ALL SELECT xmin FROM pg_operator WHERE oid >= 16384
    UNION ALL SELECT xmin FROM pg_opclass WHERE oid >= 16384
    UNION ALL SELECT xmin FROM pg_opfamily WHERE oid >= 16384
    UNION ALL SELECT xmin FROM pg_conversion WHERE oid >= 16384
    UNION ALL SELECT xmin FROM pg_cast WHERE oid >= 16384
    UNION ALL SELECT xmin FROM pg_ts_config
    UNION ALL SELECT xmin FROM pg_ts_config_map WHERE mapcfg >= 16384
    UNION ALL SELECT xmin FROM pg_ts_dict
    UNION ALL SELECT xmin FROM pg_ts_parser
    UNION ALL SELECT xmin FROM pg_ts_template
    UNION ALL SELECT xmin FROM pg_transform
    UNION ALL SELECT xmin FROM pg_am
    UNION ALL SELECT xmin FROM pg_language
    UNION ALL SELECT xmin FROM pg_foreign_data_wrapper
    UNION ALL SELECT xmin FROM pg_foreign_server
    UNION ALL SELECT xmin FROM pg_event_trigger)
SELECT concat_ws(' ', (SELECT count(*) || ' ' || sum(hashtext(xmin::text)) FROM versions),
    (SELECT count(*) || ' ' || sum(hashtext(xmin::text)) FROM further WHERE $1::boolean),
    (SELECT sum(hashtext(r::text)) FROM pg_roles r WHERE $1::boolean))
