-- The history from $3 to $4, in at most $5 rows. Latencies are means for each transaction.
WITH chosen AS (
    SELECT *, ntile($5::int) OVER (ORDER BY ended_at) AS place FROM tailrace.monitor
    WHERE cluster = $1 AND subscription = $2 AND ended_at > $3::timestamptz
        AND started_at < $4::timestamptz),
buckets AS (
    SELECT place, array_agg(count ORDER BY bucket) AS total_buckets FROM (
        SELECT place, bucket, sum(count) AS count
        FROM chosen, unnest(total_buckets) WITH ORDINALITY counted (count, bucket) GROUP BY 1, 2) sums
    GROUP BY place),
merged AS (
    SELECT place, min(started_at) AS started_at, max(ended_at) AS ended_at,
        (array_agg(state ORDER BY state = 'replicating', ended_at DESC))[1] AS state,
        extract(epoch FROM sum(ended_at - started_at)) AS seconds,
        sum(transactions) AS transactions, sum(rows) AS rows,
        max(peak_lag_seconds) AS peak_lag_seconds, max(peak_queue_bytes) AS peak_queue_bytes,
        sum(capture_seconds * weight) / sum(weight) AS capture_seconds,
        sum(capture_transaction_seconds * weight) / sum(weight) AS capture_transaction_seconds,
        sum(queue_seconds * weight) / sum(weight) AS queue_seconds,
        sum(apply_seconds * weight) / sum(weight) AS apply_seconds,
        sum(end_to_end_seconds * weight) / sum(weight) AS end_to_end_seconds,
        sum(total_seconds * weight) / sum(weight) AS total_seconds,
        avg(heartbeat_seconds) AS heartbeat_seconds
    FROM chosen, LATERAL (SELECT nullif(sum(count), 0) FROM unnest(total_buckets) count) w (weight)
    GROUP BY place)
SELECT coalesce(json_agg(shown ORDER BY place), '[]')
FROM (SELECT * FROM merged JOIN buckets USING (place)) shown
