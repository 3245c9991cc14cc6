-- For the sequences in $1, the stripe $2 of $3, and whether to mind rows: the name; why it cannot be
-- striped, if so; whether it must be; a query that says so by its rows; and the statements for it.
-- Values are multiplied by `way`, so that a falling sequence counts as a rising one.
WITH given AS MATERIALIZED (
    SELECT g.name, value, seqrelid, sign(seqincrement)::int AS way, abs(seqincrement) AS step, may,
        CASE WHEN may THEN pg_sequence_last_value(seqrelid) END AS own
    FROM jsonb_to_recordset($1) g (name text, value bigint)
    JOIN pg_sequence ON seqrelid = to_regclass(g.name) JOIN pg_class c ON c.oid = seqrelid,
    LATERAL (SELECT pg_has_role(relowner, 'USAGE')) rights (may)),
judged AS (
    SELECT *, step = 1 OR own IS NULL OR mod(own::numeric - $2::int, $3::int) <> 0 AS strays,
        (SELECT string_agg(format(
                '(SELECT %s * %s(%I)::numeric FROM %s WHERE %3$I %s %s AND mod(%3$I::numeric - %s, %s) = 0)',
                way, CASE way WHEN 1 THEN 'max' ELSE 'min' END, attname, holder::regclass,
                CASE way WHEN 1 THEN '>' ELSE '<' END, coalesce(own, 0), $2::int, $3::int), ', ')
            FROM (SELECT refobjid, refobjsubid FROM pg_depend
                    WHERE classid = 1259 AND objid = seqrelid AND refclassid = 1259
                UNION SELECT adrelid, adnum FROM pg_depend JOIN pg_attrdef d ON d.oid = objid
                    WHERE classid = 2604 AND refclassid = 1259 AND refobjid = seqrelid)
                filled (holder, place)
            JOIN pg_attribute ON attrelid = holder AND attnum = place
            WHERE $4::boolean AND atttypid IN (20, 21, 23) AND has_table_privilege(holder, 'SELECT')
                AND EXISTS (SELECT FROM pg_index WHERE indrelid = holder AND indkey[0] = place))
            AS obstacles
    FROM given)
SELECT name,
    CASE WHEN NOT may THEN 'is not striped, since Tailrace does not own it; GRANT its owner to Tailrace''s role'
        WHEN step NOT IN (1, $3) THEN format('is not striped, since it steps by %s; keep the nodes'' '
            'numbers apart yourself, or give it INCREMENT BY 1 on the source', step) END,
    strays, 'SELECT greatest(' || obstacles || ')',
    format('ALTER SEQUENCE %1$s INCREMENT BY %2$s; SELECT setval(%1$L,'
        ' (%3$s * (top + mod(mod(%3$s * %4$s - top, %5$s) + %5$s, %5$s)))::bigint)'
        ' FROM (SELECT greatest(%3$s * last_value::numeric, %3$s * %6$L::numeric, %7$s) FROM %1$s) s (top)',
        seqrelid::regclass, way * $3, way, $2, $3, value, coalesce(obstacles, 'NULL'))
FROM judged WHERE strays OR NOT may OR step <> $3 OR obstacles IS NOT NULL
