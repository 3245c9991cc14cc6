-- The foreign keys at either end of which table $1 stands: the name, whether it is the parent, its
-- columns, and the condition of struct reference. A partitioned table at the other end is taken
-- whole, and so the copies that the server makes for its partitions are left out.
WITH ends AS (
    SELECT k.*, is_parent FROM pg_constraint k
    LEFT JOIN pg_constraint above ON above.oid = k.conparentid,
    (VALUES (false), (true)) sides (is_parent)
    WHERE k.contype = 'f' AND CASE WHEN is_parent
        THEN k.confrelid = $1 AND k.conrelid = coalesce(above.conrelid, k.conrelid)
        ELSE k.conrelid = $1 AND k.confrelid = coalesce(above.confrelid, k.confrelid) END
        AND coalesce((to_jsonb(k) ->> 'conenforced')::boolean, true))
SELECT conname, is_parent, names, format(
    'CASE WHEN EXISTS (SELECT FROM %s p WHERE %s FOR KEY SHARE) THEN false'
    ' ELSE EXISTS (SELECT FROM %s c WHERE %s) END', parent, of_parent, child, of_child)
FROM ends,
LATERAL (SELECT max(spelling) FILTER (WHERE oid = confrelid),
        max(spelling) FILTER (WHERE oid = conrelid)
    FROM pg_class, concat(CASE relkind WHEN 'r' THEN 'ONLY ' END, oid::regclass) spelling
    WHERE oid IN (confrelid, conrelid)) tables (parent, child),
LATERAL (SELECT json_agg(CASE WHEN is_parent THEN p.attname ELSE c.attname END ORDER BY place),
        string_agg(format('p.%I %s s.v%s', p.attname, operators[1], place), ' AND '),
        string_agg(format('s.v%s %s c.%I', place, operators[2], c.attname), ' AND ')
    FROM generate_subscripts(conkey, 1) place
    JOIN pg_attribute c ON c.attrelid = conrelid AND c.attnum = conkey[place]
    JOIN pg_attribute p ON p.attrelid = confrelid AND p.attnum = confkey[place],
    LATERAL (SELECT array_agg(format('OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname)
            ORDER BY side)
        FROM unnest(CASE WHEN is_parent THEN ARRAY[conppeqop[place], conpfeqop[place]]
            ELSE ARRAY[conpfeqop[place], conffeqop[place]] END) WITH ORDINALITY used (oid, side)
        JOIN pg_operator USING (oid)) spelt (operators)) pairs (names, of_parent, of_child)
ORDER BY conname, is_parent
