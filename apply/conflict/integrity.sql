-- For each foreign key of the tables $1, or to them, and each of their deferrable unique keys: its
-- name, its table, and a query that gives a key that breaks it. Those with a period are left out.
WITH tables AS (
    SELECT oid FROM unnest($1::oid[]) oid
    UNION SELECT relid FROM unnest($1::oid[]) oid, pg_partition_ancestors(oid)
)
SELECT quote_ident(conname), conrelid::regclass,
       format('SELECT ROW(%1$s) FROM %2$s c WHERE ROW(%1$s) IS NOT NULL'
              ' AND NOT EXISTS (SELECT FROM %3$s p WHERE %4$s) LIMIT 1',
              pairs.columns,
              CASE child.relkind WHEN 'r' THEN 'ONLY ' ELSE '' END || conrelid::regclass,
              CASE parent.relkind WHEN 'r' THEN 'ONLY ' ELSE '' END || confrelid::regclass,
              pairs.matches)
FROM pg_constraint k
JOIN pg_class child ON child.oid = conrelid
JOIN pg_class parent ON parent.oid = confrelid,
LATERAL (
    SELECT string_agg(format('c.%I', c.attname), ', ') AS columns,
           string_agg(format('p.%I OPERATOR(%s.%s) c.%I%s', p.attname, oprnamespace::regnamespace,
                             oprname, c.attname,
                             ' COLLATE ' || nullif(p.attcollation, 0)::regcollation),
                      ' AND ') AS matches
    FROM unnest(conkey, confkey, conpfeqop) AS pair (own, referred, equality)
    JOIN pg_attribute c ON (c.attrelid, c.attnum) = (conrelid, own)
    JOIN pg_attribute p ON (p.attrelid, p.attnum) = (confrelid, referred)
    JOIN pg_operator o ON o.oid = equality
) pairs
WHERE contype = 'f' AND convalidated AND conparentid = 0
  AND to_jsonb(k) -> 'conperiod' IS DISTINCT FROM 'true'
  AND (conrelid IN (TABLE tables) OR confrelid IN (TABLE tables))
UNION ALL
SELECT quote_ident(conname), conrelid::regclass,
       format('SELECT ROW(%1$s) FROM ONLY %2$s c WHERE ROW(%1$s) IS NOT NULL'
              ' GROUP BY %1$s HAVING count(*) > 1 LIMIT 1',
              (SELECT string_agg(format('c.%I', attname), ', ') FROM pg_attribute
               WHERE attrelid = conrelid AND attnum = ANY (conkey)),
              conrelid::regclass)
FROM pg_constraint k
WHERE contype IN ('p', 'u') AND condeferrable AND conrelid IN (TABLE tables)
  AND to_jsonb(k) -> 'conperiod' IS DISTINCT FROM 'true'
ORDER BY 2, 1
