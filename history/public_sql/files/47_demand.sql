-- Running plus pending, for each queue and resource: percentiles over the observed time, and the limits at the
-- window's end. `report demand` works out the same figures on arrays, and tests hold the two equal.
{% set slots = range(3) %}
CREATE OR REPLACE FUNCTION {{ store }}.demand(p_cluster integer, p_from bigint, p_until bigint)
RETURNS TABLE (
    partition text, queue text, queue_id text, resource text, observed_ns numeric,
    size_ns numeric, p50 numeric, p95 numeric, p99 numeric, peak numeric, guaranteed numeric, maximum numeric,
    over_ns numeric, advice text, suggested_maximum numeric, at_stake_ns numeric, pools text[]
)
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_custom_plan SET jit = off SET work_mem = '64MB' AS $$
#variable_conflict use_column
DECLARE
    p_places jsonb;
    p_figures jsonb;
BEGIN
    IF p_from >= p_until THEN
        RETURN;
    END IF;
    PERFORM {{ store }}.require_pods(p_cluster, p_from);
    WITH RECURSIVE alive AS MATERIALIZED (
        -- All lives of one name are one `place`.
        SELECT q.id, q.parent_id, t.name AS partition, q.path, q.start_ns,
               dense_rank() OVER (ORDER BY t.name, q.path)::integer AS place,
               greatest(q.start_ns, p_from) AS from_ns, least(q.end_ns, p_until) AS until_ns
        FROM {{ store }}.queues q
        LEFT JOIN {{ store }}.partitions t ON t.cluster_id = p_cluster AND t.id = q.partition_id
        WHERE q.cluster_id = p_cluster AND q.start_ns < p_until AND coalesce(q.end_ns, p_until) > p_from
    ), subtrees AS (
        SELECT place, id AS member_id FROM alive
        UNION
        SELECT s.place, child.id FROM subtrees s JOIN alive child ON child.parent_id = s.member_id
    ), seen AS MATERIALIZED (
        SELECT place, unnest(range_agg(int8range(from_ns, until_ns)) - (
            SELECT coalesce(range_agg(int8range(start_ns, end_ns)), '{}') FROM {{ store }}.gaps
            WHERE cluster_id = p_cluster AND start_ns < end_ns
        )) AS span
        FROM alive WHERE from_ns < until_ns GROUP BY place
    ), places AS MATERIALIZED (
        SELECT DISTINCT ON (place) place, partition, path, id, until_ns, whole_ns
        FROM alive JOIN (SELECT place, sum(upper(span) - lower(span)) AS whole_ns FROM seen GROUP BY 1) s USING (place)
        WHERE from_ns < until_ns
        ORDER BY place, start_ns DESC, id DESC
    ), spans AS MATERIALIZED (
        SELECT queue_id, resource_map_id, array_agg(from_ns) AS froms, array_agg(until_ns) AS untils
        FROM ({{ asked_at_once }}) s GROUP BY 1, 2
    ), sizes AS MATERIALIZED (
        SELECT t.place, item.key AS resource, s.queue_id, s.resource_map_id, item.value::bigint AS size
        FROM spans s
        JOIN subtrees t ON t.member_id = s.queue_id
        JOIN {{ store }}.resource_maps m ON m.cluster_id = p_cluster AND m.resource_map_id = s.resource_map_id
        CROSS JOIN jsonb_each_text(m.resources) item
        WHERE item.value::bigint <> 0
    ), gauges AS MATERIALIZED (
        -- Sorting the moments takes most of the time, so one `sweep` serves several of a queue's resources.
        SELECT place, resource, number % {{ slots | length }} AS slot,
               dense_rank() OVER (ORDER BY place, number / {{ slots | length }}) AS sweep
        FROM (
            SELECT *, row_number() OVER (
                PARTITION BY place ORDER BY array_position({{ usual_resources }}, resource), resource
            ) - 1 AS number
            FROM (
                SELECT place, resource FROM sizes
                UNION
                SELECT place, jsonb_object_keys(coalesce(v.max_resource, '{}') || coalesce(v.guaranteed_resource, '{}'))
                FROM {{ store }}.queue_versions v JOIN alive USING (id) WHERE v.cluster_id = p_cluster AND v.from_ns < p_until
            ) wanted
        ) numbered
    ), moves AS MATERIALIZED (
        SELECT sweep, queue_id, resource_map_id
            {%- for slot in slots %}, coalesce(max(size) FILTER (WHERE slot = {{ slot }}), 0) AS size_{{ slot }}{% endfor %}

        FROM sizes JOIN gauges USING (place, resource) GROUP BY 1, 2, 3
    ), steps AS (
        -- `is_seen` sums to 0 in a gap, and outside the queue's lives.
{% for times, sign in (('froms', ''), ('untils', '-')) %}
        SELECT sweep, unnest({{ times }}) AS at_ns, 0 AS is_seen
            {%- for slot in slots %}, {{ sign }}size_{{ slot }} AS size_{{ slot }}{% endfor %}

        FROM spans JOIN moves USING (queue_id, resource_map_id)
        UNION ALL
{% endfor %}
        SELECT sweep, unnest(ARRAY[lower(span), upper(span)]), unnest(ARRAY[1, -1]){{ ', 0' * slots | length }}
        FROM seen JOIN (SELECT DISTINCT sweep, place FROM gauges) g USING (place)
    ), levels AS (
        SELECT sweep, CASE {% for slot in slots %}WHEN grouping(level_{{ slot }}) = 0 THEN {{ slot }} {% endfor %}END AS slot,
               coalesce(level_{{ slots | join(', level_') }}) AS level, sum(length_ns) AS length_ns
        FROM (
            SELECT sweep, lead(at_ns) OVER so_far - at_ns AS length_ns, sum(is_seen) OVER so_far AS is_seen
                {%- for slot in slots %}, sum(size_{{ slot }}) OVER so_far AS level_{{ slot }}{% endfor %}

            FROM steps WINDOW so_far AS (PARTITION BY sweep ORDER BY at_ns ROWS UNBOUNDED PRECEDING)
        ) swept
        WHERE length_ns > 0 AND is_seen > 0
        GROUP BY sweep, GROUPING SETS (level_{{ slots | join(', level_') }})
    ), limits AS MATERIALIZED (
        SELECT DISTINCT ON (place, resource) place, resource,
               (v.guaranteed_resource ->> resource)::numeric AS guaranteed, (v.max_resource ->> resource)::numeric AS maximum
        FROM gauges JOIN places p USING (place)
        JOIN {{ store }}.queue_versions v ON v.cluster_id = p_cluster AND v.id = p.id
        WHERE v.from_ns < p.until_ns
        ORDER BY place, resource, v.version DESC
    ), figures AS MATERIALIZED (
        SELECT place, resource, guaranteed, maximum, sum(level * length_ns) AS size_ns,
{% for rank in (50, 95, 99) %}
               min(level) FILTER (WHERE up_to_ns * 100 >= whole_ns * {{ rank }}) AS p{{ rank }},
{% endfor %}
               max(level) AS peak, sum(length_ns * (level > maximum)::integer) AS over_ns
        FROM (SELECT *, sum(length_ns) OVER (PARTITION BY sweep, slot ORDER BY level) AS up_to_ns FROM levels) ranked
        JOIN (SELECT * FROM gauges JOIN places USING (place) LEFT JOIN limits USING (place, resource) OFFSET 0) g USING (sweep, slot)
        GROUP BY 1, 2, 3, 4
    )
    SELECT (SELECT jsonb_agg(p) FROM places p), (SELECT jsonb_agg(f) FROM figures f) INTO p_places, p_figures;
    -- A statement of its own: on Citus, the one above runs on a worker, where no function may read tables.
    RETURN QUERY
    WITH places AS (
        SELECT * FROM jsonb_to_recordset(p_places) p (place integer, partition text, path text, id text, whole_ns numeric)
    ), figures AS (
        SELECT * FROM jsonb_to_recordset(p_figures) f (
            place integer, resource text, guaranteed numeric, maximum numeric, size_ns numeric,
            p50 numeric, p95 numeric, p99 numeric, peak numeric, over_ns numeric
        )
    ), advised AS (
        SELECT p.place, a.* FROM {{ store }}.demand_advice(p_cluster, ARRAY[p_from, p_until], NULL, (
            SELECT jsonb_agg(jsonb_build_object(
                'period', 1, 'partition', coalesce(partition, ''), 'queue', path, 'resource', resource, 'peak', peak
            ))
            FROM figures JOIN places USING (place) WHERE maximum IS NOT NULL
        )) a
        JOIN places p ON coalesce(p.partition, '') = a.partition AND p.path = a.queue
    )
    SELECT p.partition, p.path, p.id, resource, p.whole_ns, f.size_ns, f.p50, f.p95, f.p99, f.peak,
           f.guaranteed, coalesce(f.maximum, a.maximum), f.over_ns, a.advice, a.suggested, a.at_stake_ns, a.pools
    FROM figures f FULL JOIN advised a USING (place, resource) JOIN places p USING (place);
END $$;
