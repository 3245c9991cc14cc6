-- What would go with the object ($1, $2), or with its column $3, and is not simply a part of it.
-- With $4, just what keeps that column's type from being changed.
WITH RECURSIVE gone (class, oid, place, is_apart, depth) AS (
    SELECT $1::oid, $2::oid, $3::int, false, 0
    UNION
    SELECT CASE WHEN view IS NULL THEN classid ELSE 1259 END, coalesce(view, objid), objsubid,
        deptype = 'n', least(depth + 1, 2)
    FROM gone JOIN pg_depend ON refclassid = class AND refobjid = gone.oid
        AND (place = 0 OR refobjsubid = place)
    LEFT JOIN LATERAL (SELECT ev_class FROM pg_rewrite
        WHERE classid = 2618 AND oid = objid AND rulename = '_RETURN') rule (view) ON true
    WHERE view IS DISTINCT FROM gone.oid
        AND (NOT $4::boolean OR depth > 0 OR classid IN (2618, 2620, 3256, 1255))),
victims AS (
    SELECT class, oid, place FROM gone WHERE depth > 0 AND (class, oid) <> ($1::oid, $2::oid)
    GROUP BY class, oid, place
    HAVING bool_and(is_apart) OR $4::boolean AND min(depth) = 1 OR class = 1259
        AND EXISTS (SELECT FROM pg_class c WHERE c.oid = gone.oid AND relkind IN ('r', 'p', 'f')))
SELECT type || ' ' || identity,
    CASE WHEN type IN ('view', 'materialized view', 'function', 'procedure', 'aggregate')
        THEN upper(type) END AS kind,
    coalesce(nspname, schema), coalesce(relname, object_names[2]), part,
    format('DROP %s IF EXISTS %s CASCADE', type, identity), class = 2604,
    (SELECT '(' || oidvectortypes(proargtypes) || ')' FROM pg_proc WHERE class = 1255 AND oid = v.oid)
FROM victims v
CROSS JOIN LATERAL (SELECT type, object_names[1] AS schema, identity, object_names
    FROM pg_identify_object(class, v.oid, place) JOIN pg_identify_object_as_address(class, v.oid, place)
    USING (type)) named
LEFT JOIN LATERAL (
    SELECT tgrelid, tgname FROM pg_trigger WHERE class = 2620 AND oid = v.oid
    UNION ALL SELECT polrelid, polname FROM pg_policy WHERE class = 3256 AND oid = v.oid
    UNION ALL SELECT ev_class, rulename FROM pg_rewrite WHERE class = 2618 AND oid = v.oid
    UNION ALL SELECT conrelid, conname FROM pg_constraint WHERE class = 2606 AND oid = v.oid
    UNION ALL SELECT indrelid, object_names[2] FROM pg_index WHERE class = 1259 AND indexrelid = v.oid
    UNION ALL SELECT adrelid, attname FROM pg_attrdef
        JOIN pg_attribute ON attrelid = adrelid AND attnum = adnum AND attgenerated = ''
        WHERE class = 2604 AND oid = v.oid) held (holder, part) ON true
LEFT JOIN pg_class c ON c.oid = holder LEFT JOIN pg_namespace n ON n.oid = relnamespace
-- A partition's copy of a trigger or a key goes with its parent's.
WHERE NOT EXISTS (SELECT FROM pg_depend WHERE classid = class AND objid = v.oid AND deptype = 'P')
