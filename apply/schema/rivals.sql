-- For each unique or exclusion index of table $1: a condition on the table's columns, which holds
-- for the rows that clash there with the one row of `n`.
SELECT concat_ws(' AND ', predicate, string_agg(format(CASE
        WHEN indnullsnotdistinct THEN '(%1$s %2$s %3$s OR %1$s IS NULL AND %3$s IS NULL)'
        ELSE '%1$s %2$s %3$s' END,
    expression, format('OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname),
    format('(SELECT %s FROM n)', expression)), ' AND '),
    '(SELECT ' || predicate || ' FROM n)')
FROM pg_index x
CROSS JOIN LATERAL generate_series(1, indnkeyatts) place
CROSS JOIN LATERAL (SELECT concat('((', pg_get_indexdef(indexrelid, place, true), ')',
        ' COLLATE ' || nullif(indcollation[place - 1], 0)::regcollation, ')'),
    '(' || pg_get_expr(indpred, indrelid, true) || ')') spelt (expression, predicate)
JOIN pg_opclass k ON k.oid = indclass[place - 1]
JOIN pg_operator o ON o.oid = coalesce(
    (SELECT conexclop[place] FROM pg_constraint WHERE conindid = indexrelid AND contype <> 'f'),
    (SELECT amopopr FROM pg_amop WHERE amopfamily = opcfamily AND amopstrategy = 3
        AND amoplefttype = opcintype AND amoprighttype = opcintype))
WHERE indrelid = $1 AND (indisunique OR indisexclusion) AND NOT indisprimary AND indisready
GROUP BY indexrelid, predicate
