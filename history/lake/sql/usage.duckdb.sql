-- Usage from an export of yk-history, for DuckDB: the rows of history.usage() in Postgres.
--   $lake                       the export's folder or address
--   $window_start, $window_end  times; NULL leaves that side open
-- size_ns is exact: the scheduler's units times nanoseconds. amount is the same in `unit`.
WITH asked AS (
    SELECT cluster, name, first_observed_ns, pods_pruned_before_ns AS pruned_ns,
           greatest(first_observed_ns, epoch_us(CAST($window_start AS TIMESTAMPTZ)) * 1000) AS from_ns,
           least(last_observed_ns, epoch_us(CAST($window_end AS TIMESTAMPTZ)) * 1000) AS until_ns
    FROM read_parquet($lake || '/clusters/*/*/*.parquet', hive_types = {'cluster': VARCHAR})
    WHERE first_observed_ns IS NOT NULL
),
windows AS (
    SELECT * FROM asked
    WHERE CASE
        WHEN CAST($window_start AS TIMESTAMPTZ) > CAST($window_end AS TIMESTAMPTZ)
            THEN error('the window is reversed')
        WHEN from_ns >= until_ns THEN false
        WHEN from_ns > first_observed_ns AND from_ns < pruned_ns AND from_ns % 900000000000 <> 0
            OR until_ns < pruned_ns AND until_ns % 900000000000 <> 0
            THEN error('where pods were pruned, a window must start and end on a quarter of an hour')
        ELSE true
    END
),
held AS (
    SELECT w.name, h.partition, h.queue, h.user_name, h.group_name, h.namespace, h.instance_type, h.kind,
           h.estimated, unnest(map_keys(h.resource)) AS resource, unnest(map_values(h.resource)) AS size,
           least(h.ended_ns, w.until_ns) - greatest(h.started_ns, w.from_ns, w.pruned_ns) AS held_ns
    FROM read_parquet($lake || '/holdings/*/*/*.parquet', hive_types = {'cluster': VARCHAR}) h
    JOIN windows w USING (cluster)
    WHERE held_ns > 0
),
parts AS (
    SELECT name, partition, queue, user_name, group_name, namespace, instance_type, kind, resource,
           CAST(size AS HUGEINT) * held_ns AS size_ns,
           CASE WHEN estimated THEN CAST(size AS HUGEINT) * held_ns ELSE 0 END AS estimated_size_ns
    FROM held
    WHERE size <> 0
    UNION ALL
    SELECT w.name, q.partition, q.queue, q.user_name, q.group_name, q.namespace, q.instance_type, q.kind,
           q.resource, CAST(q.size_ns AS HUGEINT), CAST(q.estimated_size_ns AS HUGEINT)
    FROM read_parquet($lake || '/usage_quarters/*/*/*.parquet', hive_types = {'cluster': VARCHAR}) q
    JOIN windows w USING (cluster)
    WHERE q.started_ns + 900000000000 > w.from_ns AND q.started_ns < least(w.until_ns, w.pruned_ns)
),
sums AS (
    SELECT name AS cluster, partition, queue, user_name, group_name, namespace, instance_type, kind, resource,
           CASE
               WHEN resource = 'vcore' THEN 'core-hours'
               WHEN resource IN ('memory', 'ephemeral-storage', 'storage') OR resource LIKE 'hugepages-%'
                   THEN 'GiB-hours'
               ELSE 'unit-hours'
           END AS unit,
           sum(size_ns) AS size_ns, sum(estimated_size_ns) AS estimated_size_ns
    FROM parts
    GROUP BY ALL
)
SELECT cluster, partition, queue, user_name, group_name, namespace, instance_type, kind, resource, unit,
       size_ns / hour AS amount, estimated_size_ns / hour AS estimated_amount, size_ns, estimated_size_ns
FROM (
    SELECT *, 3.6e12 * CASE unit WHEN 'core-hours' THEN 1000 WHEN 'GiB-hours' THEN 1073741824 ELSE 1 END AS hour
    FROM sums
)
