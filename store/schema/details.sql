-- Follows listing.sql: each object as JSON. Printing an expression takes a lock on its table, so
-- an outline has none.
, options (prints, whole) AS (SELECT NOT $1::jsonb ? 'outline', $1::jsonb ? 'whole'),
relations AS MATERIALIZED (
    SELECT key, c.oid, relkind, relpersistence, relreplident, relrowsecurity, relforcerowsecurity,
        relispopulated, relispartition, relpartbound, reloptions, reltoastrelid, c.xmin AS version,
        prints, whole
    FROM options, objects o JOIN pg_class c ON c.oid = CASE class WHEN 1259 THEN o.oid
        WHEN 1247 THEN (SELECT typrelid FROM pg_type WHERE oid = o.oid) END),
comments AS MATERIALIZED (
    SELECT coalesce(jsonb_object_agg(concat_ws(':', classoid, objoid, nullif(objsubid, 0)),
        quote_literal(description)), '{}') AS map
    FROM pg_description WHERE (objoid >= 16384 OR classoid IN (2613, 2615))
        AND (SELECT whole FROM options)),
-- What each thing's text refers to. After a swap by rename, the same text means another object.
bonds AS MATERIALIZED (
    SELECT coalesce(jsonb_object_agg(key, bound), '{}') AS map FROM (
        SELECT classid || ':' || objid, string_agg(DISTINCT refobjid::text, ' ') FROM pg_depend
        WHERE classid IN (1255, 1259, 2604, 2606, 2618, 2620, 3256) AND objid >= 16384
            AND refclassid IN (1255, 1259) AND refobjid >= 16384 AND deptype = 'n'
            AND NOT $1::jsonb ? 'of_target' GROUP BY classid, objid) each (key, bound)),
columns AS MATERIALIZED (
    SELECT r.*, attnum, attname, atttypid, atttypmod, attnotnull, attidentity, attgenerated,
        attstattarget, attcompression, attoptions, attacl, attinhcount, atthasmissing,
        CASE WHEN attidentity <> '' THEN (SELECT objid::regclass::text FROM pg_depend
            WHERE classid = 1259 AND refclassid = 1259 AND refobjid = r.oid
                AND refobjsubid = attnum AND deptype = 'i') END AS sequence,
        CASE WHEN atthasdef THEN (SELECT (SELECT map FROM bonds) ->> ('2604:' || oid) FROM pg_attrdef
            WHERE adrelid = r.oid AND adnum = attnum) END AS bound,
        nullif(attstorage, typstorage) AS storage, typstorage,
        nullif(attcollation, typcollation) AS own_collation,
        CASE WHEN atthasdef AND prints THEN (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef
            WHERE adrelid = r.oid AND adnum = attnum) END AS expression
    FROM relations r JOIN pg_attribute a ON attrelid = r.oid JOIN pg_type t ON t.oid = atttypid
    WHERE attnum > 0 AND NOT attisdropped AND relkind <> 'S'),
-- Each list of privileges, beside the one that it started as.
lists (key, acl, usual, columns, scope, noun) AS (
    SELECT key, acl, acldefault(acl_kind::"char", owner), NULL, NULL, NULL
    FROM objects WHERE acl IS NOT NULL
    UNION ALL
    SELECT key, attacl, NULL, format(' (%I)', attname), NULL, NULL
    FROM columns WHERE attacl IS NOT NULL
    UNION ALL
    SELECT key, defaclacl, CASE WHEN defaclnamespace = 0
            THEN acldefault(replace(defaclobjtype::text, 'S', 's')::"char", defaclrole) END, NULL,
        'FOR ROLE ' || ((SELECT map FROM role_names) ->> defaclrole::text)
            || coalesce(' IN SCHEMA ' || nullif(defaclnamespace, 0)::regnamespace, ''),
        CASE defaclobjtype WHEN 'r' THEN 'TABLES' WHEN 'S' THEN 'SEQUENCES'
            WHEN 'f' THEN 'FUNCTIONS' WHEN 'T' THEN 'TYPES' WHEN 'n' THEN 'SCHEMAS'
            ELSE 'LARGE OBJECTS' END
    FROM objects, pg_default_acl WHERE kind = 'DATABASE'),
privileges AS (
    SELECT key, scope, noun, verb, privilege_type || coalesce(columns, '') AS privilege,
        (SELECT map FROM role_names) ->> grantee::text AS grantee,
        CASE WHEN is_grantable THEN ' WITH GRANT OPTION' ELSE '' END AS option
    FROM lists, LATERAL (
        (SELECT 'GRANT', grantee, privilege_type, is_grantable
         FROM unnest(acl) item, aclexplode(ARRAY[item])
         EXCEPT SELECT 'GRANT', grantee, privilege_type, is_grantable FROM aclexplode(usual))
        UNION ALL
        (SELECT 'REVOKE', grantee, privilege_type, false FROM aclexplode(usual)
         EXCEPT SELECT 'REVOKE', grantee, privilege_type, false
         FROM unnest(acl) item, aclexplode(ARRAY[item]))
        ) differences (verb, grantee, privilege_type, is_grantable)
    WHERE (SELECT whole FROM options) AND (scope IS NULL) = (noun IS NULL)),
parts (key, part, kind, name, definition, more, properties) AS (
    SELECT key, 'a' || attnum,
        CASE relkind WHEN 'c' THEN 'attribute' WHEN 'v' THEN 'view column'
            WHEN 'm' THEN 'view column' ELSE 'column' END, attname::text, NULL,
        CASE WHEN relkind NOT IN ('v', 'm') THEN jsonb_build_object('order', attnum,
            'type_key', atttypid::bigint, 'modifier', atttypmod,
            'filled', nullif(atthasmissing, false),
            'generation', CASE attgenerated WHEN 's' THEN 'STORED' WHEN 'v' THEN 'VIRTUAL' END,
            'inherited', nullif(attinhcount > 0, false), 'sequence', sequence, 'bound', bound,
            'usual storage', storages ->> nullif(typstorage, 'p')::text) END,
        jsonb_build_object(
            'type', CASE WHEN relkind NOT IN ('v', 'm') THEN format_type(atttypid, atttypmod) END,
            'collation', CASE WHEN relkind NOT IN ('v', 'm')
                THEN own_collation::regcollation::text END,
            CASE WHEN attgenerated = '' THEN 'default' ELSE 'expression' END, expression,
            'not null', CASE WHEN attnotnull THEN 'yes' END,
            'identity', CASE WHEN sequence IS NULL THEN NULL WHEN attidentity = 'a' THEN 'ALWAYS'
                ELSE 'BY DEFAULT' END,
            'statistics', nullif(attstattarget, -1)::text,
            'storage', storages ->> storage::text,
            'compression', CASE attcompression WHEN 'p' THEN 'pglz' WHEN 'l' THEN 'lz4' END,
            'estimates', (SELECT string_agg(item, ', ' ORDER BY item) FROM unnest(attoptions) item
                WHERE item ~ '^n_distinct\w*=[-+.\de]+$'),
            'comment', (SELECT map FROM comments) ->> concat_ws(':', 1259, c.oid, attnum))
    FROM columns c, (VALUES ('{"p": "PLAIN", "e": "EXTERNAL", "m": "MAIN", "x": "EXTENDED"}'::jsonb))
        known (storages)
    UNION ALL
    SELECT key, 'i' || indexrelid, CASE WHEN k.oid IS NULL THEN 'index' ELSE 'key' END, i.relname,
        CASE WHEN k.oid IS NULL THEN method
            WHEN prints THEN pg_get_constraintdef(k.oid) END,
        jsonb_build_object('unique', CASE WHEN indisunique THEN 'UNIQUE' END,
            'bound', (SELECT map FROM bonds) ->> ('1259:' || indexrelid),
            'identifies', nullif(indisprimary OR indisreplident, false),
            'method', CASE WHEN k.oid IS NOT NULL AND indisunique AND NOT indisexclusion
                THEN method END,
            'promotion', CASE contype WHEN 'p' THEN 'PRIMARY KEY' WHEN 'u' THEN 'UNIQUE' END,
            'timing', CASE WHEN condeferred THEN 'DEFERRABLE INITIALLY DEFERRED'
                WHEN condeferrable THEN 'DEFERRABLE' END),
        jsonb_build_object(
            'parent index', (SELECT inhparent::regclass::text FROM pg_inherits
                WHERE inhrelid = indexrelid),
            'options', (SELECT string_agg(item, ', ' ORDER BY item) FROM unnest(i.reloptions) item
                WHERE contype IN ('p', 'u') AND i.relkind = 'i' AND item ~ '^\w+=\w+$'),
            'clustering', CASE WHEN indisclustered THEN 'yes' END,
            'index comment', CASE WHEN k.oid IS NOT NULL
                THEN (SELECT map FROM comments) ->> ('1259:' || indexrelid) END,
            'comment', (SELECT map FROM comments)
                ->> coalesce('2606:' || k.oid, '1259:' || indexrelid))
    FROM relations r JOIN pg_index ON indrelid = r.oid JOIN pg_class i ON i.oid = indexrelid
    LEFT JOIN pg_constraint k ON conrelid = r.oid AND conindid = indexrelid
        AND contype IN ('p', 'u', 'x'),
    LATERAL (SELECT CASE WHEN prints THEN substring(pg_get_indexdef(indexrelid)
        FROM '^(?:[^"]|"[^"]*")*? (USING .*)$') END OFFSET 0) printed (method)
    WHERE (indisvalid OR i.relkind = 'I') AND i.relname !~ '^tailrace_'
    UNION ALL
    SELECT key, 'k' || k.oid,
        CASE WHEN contype = 'f' THEN 'foreign key' WHEN contypid <> 0 THEN 'domain check'
            ELSE 'check' END, conname,
        CASE WHEN contypid <> 0 OR (SELECT prints FROM options)
            THEN regexp_replace(pg_get_constraintdef(k.oid), ' NOT VALID$', '') END,
        jsonb_build_object('refers_to', '1259:' || nullif(confrelid, 0),
            'bound', (SELECT map FROM bonds) ->> ('2606:' || k.oid)),
        jsonb_build_object('validity', CASE WHEN convalidated THEN 'yes' END,
            'disabled checks', (SELECT 'yes' FROM pg_trigger WHERE contype = 'f'
                AND tgconstraint = k.oid AND tgenabled = 'D' LIMIT 1),
            'comment', (SELECT map FROM comments) ->> ('2606:' || k.oid))
    FROM pg_constraint k
    JOIN objects o ON key = CASE contypid WHEN 0 THEN '1259:' || conrelid ELSE '1247:' || contypid END
    WHERE contype IN ('c', 'f') AND conparentid = 0 AND conislocal
    UNION ALL
    -- A table that is made after its parent's NOT VALID check has that as valid.
    SELECT key, 'v' || k.oid, 'inherited validation', conname, NULL, NULL, NULL
    FROM relations r JOIN pg_constraint k ON conrelid = r.oid
    WHERE contype = 'c' AND NOT conislocal AND convalidated AND EXISTS (
        SELECT FROM pg_inherits JOIN pg_constraint above ON above.conrelid = inhparent
        WHERE inhrelid = r.oid AND above.conname = k.conname AND NOT above.convalidated)
    UNION ALL
    SELECT key, 'h' || inhparent, CASE WHEN relispartition THEN 'partition' ELSE 'inheritance' END,
        inhparent::regclass::text, pg_get_expr(relpartbound, 0),
        jsonb_build_object('refers_to', '1259:' || inhparent), NULL
    FROM relations r JOIN pg_inherits ON inhrelid = r.oid
    UNION ALL
    SELECT key, 'o' || prefix || option_name, 'option', prefix || option_name,
        quote_literal(option_value), NULL, NULL
    FROM relations r, LATERAL (SELECT '', reloptions
        UNION ALL SELECT 'toast.', reloptions FROM pg_class WHERE oid = r.reltoastrelid
        ) held (prefix, list), pg_options_to_table(list)
    WHERE relkind IN ('r', 'p', 'm') AND option_name ~ '^\w+$'
    UNION ALL
    SELECT key, 's' || s.oid, 'statistics', format('%s.%I', stxnamespace::regnamespace, stxname),
        CASE WHEN prints THEN pg_get_statisticsobjdef(s.oid) END, NULL,
        jsonb_build_object('statistics', nullif(stxstattarget, -1)::text,
            'owner', CASE WHEN whole THEN (SELECT map FROM role_names) ->> stxowner::text END,
            'comment', (SELECT map FROM comments) ->> ('3381:' || s.oid))
    FROM relations r JOIN pg_statistic_ext s ON stxrelid = r.oid
    UNION ALL
    SELECT key, 't' || t.oid, CASE tgparentid WHEN 0 THEN 'trigger' ELSE 'inherited trigger' END,
        tgname,
        CASE WHEN prints AND tgparentid = 0 THEN pg_get_triggerdef(t.oid) END,
        jsonb_build_object('bound', (SELECT map FROM bonds) ->> ('2620:' || t.oid)),
        jsonb_build_object('firing', CASE tgenabled WHEN 'D' THEN 'DISABLE'
                WHEN 'A' THEN 'ENABLE ALWAYS' WHEN 'R' THEN 'ENABLE REPLICA' END,
            'comment', (SELECT map FROM comments) ->> ('2620:' || t.oid))
    FROM relations r JOIN pg_trigger t ON tgrelid = r.oid
    WHERE whole AND NOT tgisinternal AND tgname !~ '^tailrace_'
    UNION ALL
    SELECT key, 'r' || w.oid, 'rule', rulename, CASE WHEN prints THEN pg_get_ruledef(w.oid) END,
        jsonb_build_object('bound', (SELECT map FROM bonds) ->> ('2618:' || w.oid)),
        jsonb_build_object('firing', CASE ev_enabled WHEN 'D' THEN 'DISABLE'
                WHEN 'A' THEN 'ENABLE ALWAYS' WHEN 'R' THEN 'ENABLE REPLICA' END,
            'comment', (SELECT map FROM comments) ->> ('2618:' || w.oid))
    FROM relations r JOIN pg_rewrite w ON ev_class = r.oid WHERE whole AND rulename <> '_RETURN'
    UNION ALL
    SELECT key, 'p' || p.oid, 'policy', polname,
        CASE WHEN prints THEN concat('AS ',
            CASE WHEN polpermissive THEN 'PERMISSIVE' ELSE 'RESTRICTIVE' END, ' FOR ',
            CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE'
                WHEN 'd' THEN 'DELETE' ELSE 'ALL' END, ' TO ', names,
            ' USING (' || pg_get_expr(polqual, polrelid) || ')',
            ' WITH CHECK (' || pg_get_expr(polwithcheck, polrelid) || ')') END,
        jsonb_build_object('bound', (SELECT map FROM bonds) ->> ('3256:' || p.oid)),
        jsonb_build_object('comment', (SELECT map FROM comments) ->> ('3256:' || p.oid))
    FROM relations r JOIN pg_policy p ON polrelid = r.oid,
    LATERAL (SELECT string_agg(name, ', ' ORDER BY name COLLATE "C") FROM (
        SELECT (SELECT map FROM role_names) ->> unnest(polroles)::text) listed (name)) roles (names)
    WHERE whole AND names IS NOT NULL
    UNION ALL
    SELECT key, 'l' || e.oid, 'label', enumlabel, NULL,
        jsonb_build_object('order', enumsortorder::float8), NULL
    FROM objects o JOIN pg_enum e ON class = 1247 AND enumtypid = o.oid
    UNION ALL
    SELECT key, 'g' || name, concat('default ' || left(scope, 0), lower(verb)), name, NULL,
        jsonb_build_object('privilege', privilege, 'grantee', grantee, 'option', option,
            'scope', scope, 'noun', noun), NULL
    FROM privileges, concat_ws(' ', privilege, 'ON ' || noun,
        CASE verb WHEN 'GRANT' THEN 'TO' ELSE 'FROM' END, grantee || option, scope) name
    WHERE grantee IS NOT NULL
    UNION ALL
    -- A cut-over begins by making the source read-only, which the target must not follow.
    SELECT key, concat('s', setrole, setting), 'setting', concat(setting, ' for ' || holder),
        CASE WHEN setting ~ '^(search_path|temp_tablespaces|\w+_preload_libraries)$'
            THEN coalesce((SELECT string_agg(quote_literal(coalesce(replace(item[1], '""', '"'),
                lower(item[2]))), ', ')
                FROM regexp_matches(value, '"((?:[^"]|"")*)"|([^,\s]+)', 'g') item), '''''')
            ELSE quote_literal(value) END,
        jsonb_build_object('setting', quote_ident(setting), 'holding', 'ROLE ' || holder || ' IN '), NULL
    FROM objects o JOIN pg_db_role_setting ON class = 1262 AND setdatabase = o.oid
        OR class = 1260 AND setdatabase = 0 AND setrole = o.oid,
    unnest(setconfig) entry, split_part(entry, '=', 1) setting,
    substr(entry, length(setting) + 2) value,
    LATERAL (SELECT (SELECT map FROM role_names) ->> nullif(setrole, 0)::text
        WHERE class = 1262 UNION ALL SELECT NULL WHERE class = 1260) given (holder)
    WHERE setting !~ '^(default_transaction_read_only$|rds\.|cloudsql\.|azure\.)'
        AND (class = 1260 OR setrole = 0 OR holder IS NOT NULL)
    UNION ALL
    SELECT key, 'm' || roleid, 'membership', max(name), NULL,
        jsonb_build_object('option', CASE WHEN bool_or(admin_option) THEN 'WITH ADMIN OPTION' END),
        NULL
    FROM (SELECT key, roleid, admin_option, (SELECT map FROM role_names) ->> roleid::text AS name
        FROM objects o JOIN pg_auth_members ON class = 1260 AND member = o.oid) held
    WHERE name IS NOT NULL GROUP BY key, roleid),
-- What only some kinds have.
traits (key, more, properties) AS (
    SELECT key, jsonb_build_object('partitioned', nullif(relkind = 'p', false),
            'definition', CASE WHEN prints AND relkind IN ('v', 'm') THEN concat(
                (SELECT 'WITH (' || string_agg(format('%I = %L', option_name, option_value), ', '
                    ORDER BY option_name) || ') '
                 FROM pg_options_to_table(reloptions) WHERE relkind = 'v'),
                'AS', rtrim(pg_get_viewdef(r.oid), ';')) END,
            'bound', (SELECT (SELECT map FROM bonds) ->> ('2618:' || oid) FROM pg_rewrite
                WHERE ev_class = r.oid AND rulename = '_RETURN'),
            -- Every refresh writes the view's row in pg_class.
            'contents', CASE WHEN relkind = 'm' AND relispopulated THEN version::text END,
            'note', CASE WHEN relkind = 'f'
                    THEN 'is a foreign table; its rows and user mappings are not replicated'
                WHEN relkind = 'r' AND relpersistence = 'u'
                    THEN 'is unlogged, so its rows are not replicated' END),
        jsonb_build_object('persistence', CASE WHEN relpersistence = 'u' THEN 'UNLOGGED' END,
            'partition key', CASE WHEN relkind = 'p' AND prints THEN pg_get_partkeydef(r.oid) END,
            'replica identity', CASE WHEN relkind IN ('r', 'p') THEN CASE relreplident
                WHEN 'f' THEN 'FULL' WHEN 'n' THEN 'NOTHING'
                WHEN 'i' THEN (SELECT format('USING INDEX %I', relname) FROM pg_index
                    JOIN pg_class i ON i.oid = indexrelid WHERE indrelid = r.oid AND indisreplident)
                END END,
            'row security', CASE WHEN whole AND relrowsecurity THEN 'yes' END,
            'forced row security', CASE WHEN whole AND relforcerowsecurity THEN 'yes' END)
    FROM relations r WHERE relkind NOT IN ('c', 'S')
    UNION ALL
    SELECT key, jsonb_build_object('of_identity', nullif(deptype = 'i', false),
            'refers_to', '1259:' || refobjid, 'bound', refobjid || ' ' || refobjsubid),
        jsonb_build_object('persistence', CASE WHEN relpersistence = 'u' THEN 'UNLOGGED' END,
            'range', format('AS %s INCREMENT %s MINVALUE %s MAXVALUE %s START %s CACHE %s %sCYCLE',
                seqtypid::regtype, seqincrement, seqmin, seqmax, seqstart, seqcache,
                CASE WHEN NOT seqcycle THEN 'NO ' END),
            'owning column', (SELECT format('%s.%I', attrelid::regclass, attname) FROM pg_attribute
                WHERE deptype = 'a' AND attrelid = refobjid AND attnum = refobjsubid))
    FROM relations r JOIN pg_sequence ON seqrelid = r.oid
    LEFT JOIN pg_depend ON classid = 1259 AND objid = r.oid AND refclassid = 1259
        AND deptype IN ('a', 'i')
    UNION ALL
    SELECT key, NULL, jsonb_build_object(
            'base type', CASE typtype WHEN 'd' THEN format_type(typbasetype, typtypmod)
                WHEN 'r' THEN (SELECT rngsubtype::regtype::text FROM pg_range
                    WHERE rngtypid = t.oid) END,
            'default', CASE typtype WHEN 'd' THEN pg_get_expr(typdefaultbin, 0) END,
            'not null', CASE WHEN typnotnull THEN 'yes' END)
    FROM objects o JOIN pg_type t ON class = 1247 AND t.oid = o.oid
    UNION ALL
    SELECT key, jsonb_build_object('bound', (SELECT map FROM bonds) ->> key, 'definition',
            CASE WHEN prokind <> 'a' AND (prosqlbody IS NULL OR (SELECT prints FROM options))
                THEN pg_get_functiondef(p.oid) END),
        jsonb_build_object('steps', (SELECT concat_ws(' ', aggtransfn, aggfinalfn,
            aggtranstype::regtype, agginitval) FROM pg_aggregate WHERE aggfnoid = p.oid))
    FROM objects o JOIN pg_proc p ON class = 1255 AND p.oid = o.oid
    UNION ALL
    SELECT key, jsonb_build_object('tables', (
            SELECT jsonb_agg(jsonb_build_object('schema', nspname, 'name', relname) ORDER BY c.oid)
            FROM pg_depend JOIN pg_class c ON c.oid = objid
            JOIN pg_namespace n ON n.oid = relnamespace
            WHERE classid = 1259 AND refclassid = 3079 AND refobjid = e.oid AND deptype = 'e'
                AND relkind = 'r'),
            'of_service', nullif(extname ~ '^(rds_|aws_|aurora_|apg_|google_|azure|pgaadauth$|neon'
                '|aiven_|supabase_)', false)),
        jsonb_build_object('schema name', extnamespace::regnamespace::text,
            'version', quote_literal(extversion))
    FROM objects o JOIN pg_extension e ON class = 3079 AND e.oid = o.oid
    UNION ALL
    SELECT key, NULL, jsonb_build_object('login', CASE WHEN rolcanlogin THEN 'LOGIN' END,
            'superuser', CASE WHEN rolsuper THEN 'SUPERUSER' END,
            'database creation', CASE WHEN rolcreatedb THEN 'CREATEDB' END,
            'role creation', CASE WHEN rolcreaterole THEN 'CREATEROLE' END,
            'replication', CASE WHEN rolreplication THEN 'REPLICATION' END,
            'row security bypass', CASE WHEN rolbypassrls THEN 'BYPASSRLS' END,
            'inheritance', CASE WHEN NOT rolinherit THEN 'NOINHERIT' END,
            'connection limit', nullif(rolconnlimit, -1)::text,
            'expiry', quote_literal(nullif(rolvaliduntil, 'infinity') AT TIME ZONE 'UTC' || '+00'))
    FROM objects o JOIN pg_roles r ON class = 1260 AND r.oid = o.oid
    UNION ALL
    SELECT key, NULL, jsonb_build_object(
        'comment', quote_literal(shobj_description(oid, 'pg_database')))
    FROM objects WHERE class = 1262
    UNION ALL
    SELECT key, NULL, jsonb_build_object('firing', CASE evtenabled WHEN 'D' THEN 'DISABLE'
        WHEN 'A' THEN 'ENABLE ALWAYS' WHEN 'R' THEN 'ENABLE REPLICA' END)
    FROM objects o JOIN pg_event_trigger e ON class = 3466 AND e.oid = o.oid
    UNION ALL
    SELECT key, NULL, jsonb_build_object('options', CASE class
        WHEN 1417 THEN (SELECT srvoptions::text FROM pg_foreign_server WHERE oid = o.oid)
        WHEN 3600 THEN (SELECT dictinitoption FROM pg_ts_dict WHERE oid = o.oid)
        ELSE (SELECT md5(string_agg(maptokentype || ' ' || mapdict::regdictionary, ' '
            ORDER BY maptokentype, mapseqno)) FROM pg_ts_config_map WHERE mapcfg = o.oid) END)
    FROM objects o WHERE class IN (1417, 3600, 3602))
SELECT key, jsonb_strip_nulls(
    jsonb_build_object('kind', kind, 'schema', schema, 'name', name, 'arguments', arguments,
        'parts', coalesce(parts, '{}'),
        'set', CASE WHEN (SELECT whole FROM options) THEN jsonb_build_object(
            'owner', (SELECT map FROM role_names) ->> owner::text,
            'comment', CASE WHEN class <> 3079 THEN (SELECT map FROM comments) ->> key END)
            ELSE '{}' END || coalesce(properties, '{}')) || coalesce(more, '{}'))
FROM objects LEFT JOIN traits USING (key) LEFT JOIN (
    SELECT key, jsonb_object_agg(part, jsonb_build_object('kind', kind, 'name', name,
        'definition', definition, 'set', coalesce(properties, '{}')) || coalesce(more, '{}'))
    FROM parts GROUP BY key) gathered (key, parts) USING (key)
