-- The keys of all that the tables and sequences in $1 cannot do without, short of other tables.
WITH RECURSIVE needed (class, oid) AS (
    SELECT 1259::oid, unnest($1::oid[])
    UNION
    SELECT next.* FROM needed n, LATERAL (
        SELECT refclassid, refobjid FROM pg_depend WHERE classid = n.class AND objid = n.oid
        UNION ALL
        SELECT classid, objid FROM pg_depend
        WHERE refclassid = n.class AND refobjid = n.oid AND n.class IN (1259, 1247)
            AND deptype IN ('a', 'i') AND classid IN (1259, 2604, 2606)) next (class, oid)
    WHERE NOT (next.class = 1259 AND coalesce((SELECT relkind IN ('r', 'p', 'f', 'v', 'm', 't')
        FROM pg_class WHERE oid = next.oid), false)))
SELECT class || ':' || oid FROM needed WHERE class NOT IN (2604, 2606)
