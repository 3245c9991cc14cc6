-- Gives the name of each sequence in $3 that stays behind the source's, and why. The roster's
-- contents are the value that it was last set to, and its name is the target's, even if the source has
-- given it another.
WITH given AS MATERIALIZED (
    SELECT g.*, seqrelid, seqincrement > 0 AS rises, value BETWEEN seqmin AND seqmax AS fits, may,
        CASE WHEN may THEN pg_sequence_last_value(seqrelid) END AS own, contents,
        concat(value, CASE WHEN NOT used THEN ' unused' END) AS wanted
    FROM jsonb_to_recordset($3) g (key text, name text, value bigint, used boolean)
    LEFT JOIN tailrace.objects o ON cluster = $1 AND subscription = $2 AND o.key = g.key
    JOIN pg_sequence ON seqrelid = (SELECT c.oid FROM pg_class c
        JOIN pg_namespace n ON n.oid = relnamespace
        WHERE nspname = coalesce(o.schema_name, (parse_ident(g.name))[1])
            AND relname = coalesce(o.name, (parse_ident(g.name))[2])::name),
    LATERAL (SELECT has_sequence_privilege(seqrelid, 'UPDATE')
        AND has_sequence_privilege(seqrelid, 'SELECT, USAGE')) rights (may)),
moved AS MATERIALIZED (
    SELECT key, wanted, setval(seqrelid, value, used) FROM given
    WHERE may AND fits AND CASE WHEN own IS NULL THEN used OR wanted IS DISTINCT FROM contents
        WHEN own = value AND used THEN false
        ELSE own <> value AND (value > own) = rises OR $4 AND contents = own::text END),
noted AS (
    UPDATE tailrace.objects o SET contents = wanted FROM moved
    WHERE cluster = $1 AND subscription = $2 AND o.key = moved.key)
SELECT name, CASE
    WHEN value IS NULL THEN 'is not followed, since Tailrace may not read it; GRANT SELECT on the source'
    WHEN NOT may THEN 'is not followed, since Tailrace may not set it; GRANT SELECT, UPDATE on the target'
    ELSE 'is not followed, since its range on the target lacks ' || value END
FROM given, (SELECT count(*) FROM moved) done WHERE value IS NULL OR NOT may OR NOT fits
