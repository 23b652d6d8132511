{% set its_pods %}
p.cluster_id = p_cluster AND p.app_id = a.id AND p.closed_ns >= earliest
            AND p.first_ns <= t.at_ns AND (
                {{ in_force_at('p', 'p_cluster', 't.at_ns', 'earliest') }}
                OR p_every AND p.start_ns <= p.end_ns AND p.end_ns <= t.at_ns AND NOT p.superseded
            )
{%- endset %}
{% set lists = {
    'requests': ('p.request', 'p.pending @> t.at_ns', 'p.pod_id'),
    'allocations': ('p.allocation', 'p.running @> t.at_ns OR p.end_ns <= t.at_ns', 'p.start_ns, p.pod_id'),
} %}
CREATE OR REPLACE FUNCTION {{ store }}.application_daos(
    p_cluster integer, p_ids text[], p_ats bigint[], p_every boolean, p_lists boolean
)
RETURNS TABLE (place bigint, dao jsonb)
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_custom_plan SET jit = off AS $$
#variable_conflict use_column
DECLARE
    known_from bigint := {{ store }}.pods_known_from(p_cluster);
    earliest bigint := (
        SELECT min(start_ns) FROM {{ store }}.applications WHERE cluster_id = p_cluster AND id = ANY (p_ids)
    );
BEGIN
    RETURN QUERY
    SELECT w.place, jsonb_build_object(
        'id', a.id, 'applicationID', a.name, 'partition', part.name, 'partition_id', coalesce(a.partition_id, ''),
        'queueID', a.queue_id, 'queueName', coalesce(a.queue, ''), 'user', a.user_name, 'groups', a.groups,
        'submissionTime', a.start_ns,
        'finishedTime', CASE WHEN t.ended THEN a.end_ns END,
        'startTime', CASE WHEN a.running_ns <= t.at_ns THEN a.running_ns / 1000000 ELSE -62135596800000 END,
        'applicationState', CASE WHEN t.ended THEN a.state ELSE coalesce(states.latest, 'New') END,
        'rejectedMessage', CASE WHEN t.ended AND a.state = 'Rejected' THEN a.message END,
        'stateLog', nullif(coalesce(states.log, '[]') || CASE
            WHEN t.ended THEN jsonb_build_array(jsonb_build_object('time', a.end_ns, 'applicationState', a.state))
            ELSE '[]'
        END, '[]'),
        'usedResource', nullif(live.used, '{}'), 'pendingResource', nullif(live.pending, '{}'),
        'allocations', live.allocations, 'requests', live.requests,
        'maxRequestPriority', nullif(coalesce(live.top_priority, -2147483648), 0)
    ) || CASE WHEN a.start_ns < known_from THEN '{}' ELSE jsonb_build_object(
        'maxUsedResource', peak.resources, 'placeholderData', gangs.data,
        'resourceUsage', jsonb_build_object('TrackedResourceMap', coalesce(spent.maps -> 'pod', '{}')),
        'preemptedResource', jsonb_build_object('TrackedResourceMap', coalesce(spent.maps -> 'preempted', '{}')),
        'placeholderResource',
        jsonb_build_object('TrackedResourceMap', coalesce(spent.maps -> 'placeholder', '{}'))
    ) END
    FROM unnest(p_ids, p_ats) WITH ORDINALITY AS w(id, at_ns, place)
    JOIN {{ store }}.applications a ON a.cluster_id = p_cluster AND a.id = w.id COLLATE "C"
    LEFT JOIN {{ store }}.partitions part ON part.cluster_id = a.cluster_id AND part.id = a.partition_id
    CROSS JOIN LATERAL (
        SELECT greatest(w.at_ns, a.start_ns) AS at_ns, coalesce(a.end_ns <= w.at_ns, false) AS ended
    ) t
    CROSS JOIN LATERAL (
        SELECT (array_agg(v.state ORDER BY v.version DESC))[1] AS latest,
               jsonb_agg(jsonb_build_object('time', v.from_ns, 'applicationState', v.state) ORDER BY v.version)
                   FILTER (WHERE v.state <> 'New') AS log
        FROM {{ store }}.application_versions v
        WHERE v.cluster_id = p_cluster AND v.id = a.id AND v.from_ns <= t.at_ns
    ) states
    CROSS JOIN LATERAL (
        SELECT history.sum_resources(p.resources) FILTER (WHERE p.running @> t.at_ns AND p.kind = 'pod') AS used,
               history.sum_resources(p.resources) FILTER (WHERE p.pending @> t.at_ns) AS pending,
               max(history_store.to_priority(p.priority)) FILTER (WHERE p.pending @> t.at_ns) AS top_priority,
               {% for name, (dao, listed, order) in lists.items() %}
               CASE WHEN p_lists THEN jsonb_agg({{ dao }} ORDER BY {{ order }}) FILTER (WHERE {{ listed }})
                    WHEN bool_or({{ listed }}) THEN '[]'
               END AS {{ name }}{{ "," if not loop.last }}
               {% endfor %}
        FROM {{ store }}.pod_daos p
        WHERE {{ its_pods }}
    ) live
    CROSS JOIN LATERAL (
        SELECT jsonb_object_agg(key, amount) AS resources FROM (
            SELECT key, max(level) AS amount FROM (
                SELECT item.key,
                       sum(step.sign * item.value::numeric) OVER (PARTITION BY item.key ORDER BY step.ns) AS level
                FROM {{ store }}.described_pods p,
                     LATERAL (SELECT {{ in_force_until('p', 'p_cluster', 'earliest') }} AS ns OFFSET 0) AS until,
                     jsonb_each(p.resources) AS item,
                     LATERAL (VALUES (p.from_ns, 1), (until.ns, -1)) AS step(ns, sign)
                WHERE p.cluster_id = p_cluster AND p.app_id = a.id AND p.closed_ns >= earliest
                    AND p.from_ns <= t.at_ns AND step.ns <= t.at_ns AND (until.ns <= p.from_ns) IS NOT TRUE
            ) levels GROUP BY key HAVING max(level) > 0
        ) peaks
    ) peak
    CROSS JOIN LATERAL (
        SELECT jsonb_agg(gang ORDER BY task_group) AS data FROM (
            SELECT p.task_group, jsonb_build_object(
                'taskGroupName', p.task_group, 'count', count(*), 'minResource', (array_agg(p.resources))[1],
                'replaced',
                nullif(count(*) FILTER (WHERE p.end_reason = 'placeholder_replaced' AND p.end_ns <= t.at_ns), 0),
                'timedout', nullif(count(*) FILTER (WHERE p.end_reason = 'timeout' AND p.end_ns <= t.at_ns), 0)
            ) AS gang
            FROM {{ store }}.described_pods p
            WHERE p.cluster_id = p_cluster AND p.app_id = a.id AND p.closed_ns >= earliest
                AND p.kind = 'placeholder' AND p.part = 0 AND p.first_ns <= t.at_ns
            GROUP BY p.task_group
        ) groups
    ) gangs
    CROSS JOIN LATERAL (
        -- As the scheduler counts it: ended pods only, in whole seconds.
        SELECT jsonb_object_agg(account, by_type) AS maps FROM (
            SELECT account, jsonb_object_agg(instance_type, jsonb_build_object('Resources', amounts)) AS by_type
            FROM (
                SELECT account, instance_type, history.sum_resources((
                           SELECT jsonb_object_agg(key, value::numeric * seconds) FROM jsonb_each(resources)
                       )) AS amounts
                FROM (
                    SELECT CASE WHEN p.end_reason = 'preempted' THEN 'preempted' ELSE p.kind END AS account,
                           coalesce(p.instance_type, 'UNKNOWN') AS instance_type, p.resources,
                           sum((p.listed_until_ns - p.from_ns) / 1000000000) AS seconds
                    FROM {{ store }}.described_pods p
                    WHERE p.cluster_id = p_cluster AND p.app_id = a.id AND p.closed_ns >= earliest
                        AND p.from_ns IS NOT NULL AND p.end_ns <= t.at_ns
                    GROUP BY 1, 2, 3
                ) sizes
                GROUP BY 1, 2
            ) sums GROUP BY account
        ) accounts
    ) spent
    WHERE w.at_ns >= known_from;
END $$;

-- One list of that DAO, a pod a row.
CREATE OR REPLACE FUNCTION {{ store }}.application_pods(p_cluster integer, p_id text, p_at bigint, p_list text, p_every boolean)
RETURNS TABLE (dao text)
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_custom_plan SET jit = off AS $$
#variable_conflict use_column
DECLARE
    earliest bigint := (SELECT start_ns FROM {{ store }}.applications WHERE cluster_id = p_cluster AND id = p_id);
BEGIN
    {% for name, (dao, listed, order) in lists.items() %}
    IF p_list = '{{ name }}' THEN
        RETURN QUERY
        SELECT jsonb_strip_nulls({{ dao }})::text
        FROM (SELECT p_id COLLATE "C" AS id) a, (SELECT greatest(p_at, earliest) AS at_ns) t, {{ store }}.pod_daos p
        WHERE {{ its_pods }} AND ({{ listed }})
        ORDER BY {{ order }};
    END IF;
    {% endfor %}
END $$;
