-- Usage from an export of yk-history, for Spark SQL: the rows of history.usage() in Postgres.
-- It reads the export's folders clusters, holdings and usage_quarters as views of those names.
--   :window_start, :window_end  times; NULL leaves that side open
-- size_ns is exact: the scheduler's units times nanoseconds. amount is the same in `unit`.
WITH asked AS (
    SELECT cluster, name, first_observed_ns, pods_pruned_before_ns AS pruned_ns,
           greatest(first_observed_ns, unix_micros(CAST(:window_start AS TIMESTAMP)) * 1000) AS from_ns,
           least(last_observed_ns, unix_micros(CAST(:window_end AS TIMESTAMP)) * 1000) AS until_ns
    FROM clusters
    WHERE first_observed_ns IS NOT NULL
),
windows AS (
    SELECT * FROM asked
    WHERE CASE
        WHEN CAST(:window_start AS TIMESTAMP) > CAST(:window_end AS TIMESTAMP)
            THEN raise_error('the window is reversed')
        WHEN from_ns >= until_ns THEN false
        WHEN from_ns > first_observed_ns AND from_ns < pruned_ns AND from_ns % 900000000000 <> 0
            OR until_ns < pruned_ns AND until_ns % 900000000000 <> 0
            THEN raise_error('where pods were pruned, a window must start and end on a quarter of an hour')
        ELSE true
    END
),
held AS (
    SELECT w.name, h.`partition`, h.queue, h.user_name, h.group_name, h.namespace, h.instance_type, h.kind,
           h.estimated, item.resource, CAST(item.size AS DECIMAL(19, 0)) AS size,
           least(h.ended_ns, w.until_ns) - greatest(h.started_ns, w.from_ns, w.pruned_ns) AS held_ns
    FROM holdings h
    JOIN windows w ON w.cluster = h.cluster
    LATERAL VIEW explode(h.resource) item AS resource, size
),
parts AS (
    SELECT name, `partition`, queue, user_name, group_name, namespace, instance_type, kind, resource,
           size * held_ns AS size_ns, CASE WHEN estimated THEN size * held_ns ELSE 0 END AS estimated_size_ns
    FROM held
    WHERE held_ns > 0 AND size <> 0
    UNION ALL
    SELECT w.name, q.`partition`, q.queue, q.user_name, q.group_name, q.namespace, q.instance_type, q.kind,
           q.resource, q.size_ns, q.estimated_size_ns
    FROM usage_quarters q
    JOIN windows w ON w.cluster = q.cluster
    WHERE q.started_ns + 900000000000 > w.from_ns AND q.started_ns < least(w.until_ns, w.pruned_ns)
),
sums AS (
    SELECT name AS cluster, `partition`, queue, user_name, group_name, namespace, instance_type, kind, resource,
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
SELECT cluster, `partition`, queue, user_name, group_name, namespace, instance_type, kind, resource, unit,
       size_ns / hour AS amount, estimated_size_ns / hour AS estimated_amount, size_ns, estimated_size_ns
FROM (
    SELECT *, 3.6e12 * CASE unit WHEN 'core-hours' THEN 1000 WHEN 'GiB-hours' THEN 1073741824 ELSE 1 END AS hour
    FROM sums
)
