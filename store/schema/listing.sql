-- A database's own objects, as the head of a query. store/schema/facts.h describes what is made of
-- them. $1 has the options, and $2 the keys or names that are wanted, or none for all.
WITH RECURSIVE
-- What each role is called on the target. A managed service's own roles have no name there.
role_names (map) AS (
    SELECT jsonb_object_agg(oid, quote_ident(coalesce($1::jsonb -> 'owners' ->> rolname::text,
        CASE WHEN rolname !~ ('^(rds(admin|repladmin|topmgr|_)|cloudsql|alloydb|azure(su$|_)'
                              '|supabase_|neon_|cloud_admin$|_aiven$)') THEN rolname END)))
        || '{"0": "PUBLIC"}'
    FROM pg_roles),
this AS (SELECT * FROM pg_database WHERE datname = current_database()),
needed_roles (oid) AS (
    (SELECT refobjid FROM pg_shdepend, this
     WHERE refclassid = 'pg_authid'::regclass AND (dbid = this.oid OR objid = this.oid)
     UNION SELECT setrole FROM pg_db_role_setting, this WHERE setdatabase = this.oid
     UNION SELECT 10::oid WHERE EXISTS (SELECT FROM this WHERE datdba = 10)
        OR EXISTS (SELECT FROM pg_type WHERE oid >= 16384 AND typowner = 10)
        OR EXISTS (SELECT FROM pg_proc WHERE oid >= 16384 AND proowner = 10))
    UNION
    SELECT r.oid FROM needed_roles n JOIN pg_auth_members m ON n.oid IN (roleid, member)
    JOIN pg_roles r ON r.oid IN (roleid, member)
    WHERE rolname !~ '^pg_' AND (SELECT map FROM role_names) ->> r.oid::text IS NOT NULL),
candidates (class, oid, kind, namespace, name, arguments, owner, acl, acl_kind) AS (
    SELECT tableoid, oid, CASE relkind WHEN 'v' THEN 'VIEW' WHEN 'm' THEN 'MATERIALIZED VIEW'
            WHEN 'S' THEN 'SEQUENCE' WHEN 'f' THEN 'FOREIGN TABLE' ELSE 'TABLE' END,
        relnamespace, relname::text, NULL, relowner, relacl,
        CASE relkind WHEN 'S' THEN 's' ELSE 'r' END
    FROM pg_class WHERE oid >= 16384 AND relkind IN ('r', 'p', 'v', 'm', 'S', 'f')
    UNION ALL
    SELECT tableoid, oid, CASE typtype WHEN 'd' THEN 'DOMAIN' ELSE 'TYPE' END, typnamespace,
        typname, NULL, typowner, typacl, 'T'
    FROM pg_type WHERE oid >= 16384 AND typisdefined
    UNION ALL
    SELECT tableoid, oid,
        CASE prokind WHEN 'p' THEN 'PROCEDURE' WHEN 'a' THEN 'AGGREGATE' ELSE 'FUNCTION' END,
        pronamespace, proname,
        CASE WHEN prokind = 'a' AND pronargs = 0 THEN '(*)'
            ELSE '(' || oidvectortypes(proargtypes) || ')' END, proowner, proacl, 'f'
    FROM pg_proc WHERE oid >= 16384
    UNION ALL
    SELECT tableoid, oid, 'COLLATION', collnamespace, collname, NULL, collowner, NULL, NULL
    FROM pg_collation WHERE oid >= 16384
    UNION ALL
    SELECT tableoid, oid, 'SCHEMA', 0, nspname, NULL, nspowner, nspacl, 'n' FROM pg_namespace
    WHERE nspname !~ '^(pg_|(information_schema|tailrace)$)'
    UNION ALL
    SELECT tableoid, oid, 'EXTENSION', 0, extname, NULL, NULL, NULL, NULL
    FROM pg_extension WHERE oid >= 16384
    UNION ALL
    SELECT 1262, oid, 'DATABASE', 0, '', NULL, datdba, datacl, 'd' FROM this
    WHERE $1::jsonb ? 'whole'
    UNION ALL
    SELECT 1260, oid, 'ROLE', 0, rolname, NULL, NULL, NULL, NULL FROM pg_roles
    WHERE $1::jsonb ? 'whole' AND rolname !~ '^pg_'
        AND (SELECT map FROM role_names) ->> oid::text = quote_ident(rolname)
        AND ($1::jsonb ? 'of_target' OR oid IN (SELECT oid FROM needed_roles))
    UNION ALL
    SELECT 2613, oid, 'LARGE OBJECT', 0, oid::text, NULL, lomowner, lomacl, 'L'
    FROM pg_largeobject_metadata WHERE $1::jsonb ? 'whole'
    UNION ALL
    -- The rare kinds go by the whole name that the server gives them.
    SELECT rare.tableoid, oid, upper(translate(type, '-', ' ')), 0, identity, NULL, owner, acl,
        acl_kind
    FROM (SELECT tableoid, oid, oprowner, NULL::aclitem[], NULL FROM pg_operator
        UNION ALL SELECT tableoid, oid, opcowner, NULL, NULL FROM pg_opclass
        UNION ALL SELECT tableoid, oid, opfowner, NULL, NULL FROM pg_opfamily
        UNION ALL SELECT tableoid, oid, conowner, NULL, NULL FROM pg_conversion
        UNION ALL SELECT tableoid, oid, cfgowner, NULL, NULL FROM pg_ts_config
        UNION ALL SELECT tableoid, oid, dictowner, NULL, NULL FROM pg_ts_dict
        UNION ALL SELECT tableoid, oid, NULL, NULL, NULL FROM pg_ts_parser
        UNION ALL SELECT tableoid, oid, NULL, NULL, NULL FROM pg_ts_template
        UNION ALL SELECT tableoid, oid, NULL, NULL, NULL FROM pg_cast
        UNION ALL SELECT tableoid, oid, NULL, NULL, NULL FROM pg_transform
        UNION ALL SELECT tableoid, oid, NULL, NULL, NULL FROM pg_am
        UNION ALL SELECT tableoid, oid, lanowner, lanacl, 'l' FROM pg_language
        UNION ALL SELECT tableoid, oid, fdwowner, fdwacl, 'F' FROM pg_foreign_data_wrapper
        UNION ALL SELECT tableoid, oid, srvowner, srvacl, 'S' FROM pg_foreign_server
        UNION ALL SELECT tableoid, oid, evtowner, NULL, NULL FROM pg_event_trigger
        ) rare (tableoid, oid, owner, acl, acl_kind), pg_identify_object(rare.tableoid, oid, 0)
    WHERE oid >= 16384 AND NOT EXISTS (SELECT FROM pg_depend
        WHERE classid = rare.tableoid AND objid = oid AND deptype = 'e')),
objects AS MATERIALIZED (
    SELECT c.*, class || ':' || c.oid AS key, coalesce(nspname, '') AS schema
    FROM candidates c LEFT JOIN pg_namespace n ON n.oid = namespace
    WHERE coalesce(nspname, '') !~ '^(pg_(toast_)?temp_|tailrace$)'
        AND ($2::text[] = '{}' OR name IN (SELECT unnest($2::text[]))
            OR class || ':' || c.oid IN (SELECT unnest($2::text[])))
        -- What an extension or another object makes comes and goes with that.
        AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = class AND objid = c.oid
            AND objsubid = 0 AND (deptype = 'e' OR deptype = 'i' AND class <> 1259) OFFSET 0))
