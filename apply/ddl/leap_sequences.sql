-- For each sequence in $1: its name, and the statement that moves it $2 steps past all that it is known to
-- have given out, or null if the role may not. With $3, only if a column is ahead of it. It takes at most a
-- tenth of the numbers that are left. A large table is looked into only through an index.
WITH filled AS (
    SELECT seqrelid, string_agg(format(', (SELECT %s(%I) FROM %s WHERE %2$I BETWEEN %4$s AND %5$s)',
        CASE WHEN seqincrement > 0 THEN 'max' ELSE 'min' END, attname, holder::regclass, seqmin, seqmax),
        '') AS columns
    FROM pg_sequence, LATERAL (
        SELECT refobjid, refobjsubid FROM pg_depend
        WHERE classid = 1259 AND objid = seqrelid AND refclassid = 1259
        UNION SELECT adrelid, adnum FROM pg_depend JOIN pg_attrdef d ON d.oid = objid
        WHERE classid = 2604 AND refclassid = 1259 AND refobjid = seqrelid) own (holder, place)
    JOIN pg_attribute ON attrelid = holder AND attnum = place
    JOIN pg_class c ON c.oid = holder AND relkind IN ('r', 'p')
    WHERE seqrelid = ANY ($1::oid[]) AND NOT seqcycle AND atttypid IN (20, 21, 23, 1700)
        AND has_table_privilege(holder, 'SELECT')
        AND (EXISTS (SELECT FROM pg_index WHERE indrelid = holder AND indkey[0] = place)
            OR coalesce((SELECT sum(pg_relation_size(relid)) FROM pg_partition_tree(holder)),
                pg_relation_size(holder)) < 256 << 20)
    GROUP BY 1)
SELECT seqrelid::regclass, CASE
    WHEN has_sequence_privilege(seqrelid, 'UPDATE') AND has_sequence_privilege(seqrelid, 'SELECT')
    THEN format('SELECT setval(%L, (last + %s * least(%s, trunc(abs(%s - last) / 10)))::int8)'
            ' FROM %1$s, %5$s(last_value::numeric%6$s) last WHERE %7$s',
        seqrelid::regclass, sign(seqincrement)::int, $2::numeric * abs(seqincrement),
        CASE WHEN seqincrement > 0 THEN seqmax ELSE seqmin END,
        CASE WHEN seqincrement > 0 THEN 'greatest' ELSE 'least' END, columns,
        CASE WHEN $3 THEN 'last <> last_value' ELSE 'true' END) END
FROM pg_sequence LEFT JOIN filled USING (seqrelid) WHERE seqrelid = ANY ($1::oid[])
