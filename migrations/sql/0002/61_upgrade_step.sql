-- Does the work of one partition, and says what is left. It gives no row when there is none.
CREATE FUNCTION history_store.upgrade_step() RETURNS SETOF text LANGUAGE plpgsql SET jit = off AS $$
DECLARE
    -- The keys need not be the fold's own, since it makes these tables again after the upgrade.
    day CONSTANT text := 'timestamp_ns / 86400000000000 * 86400000000000';
    object_key CONSTANT text := format('hashtextextended(concat(subject_id, '' '', object_id), %s)', day);
    kind_key CONSTANT text := 'hashtextextended(concat_ws('' '', type, change, detail, shape_id), 0)';
    is_uuid CONSTANT text := $q$ reference_id COLLATE "C" ~ '^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$' $q$;
    index_ranges CONSTANT text :=
        'CREATE INDEX %I ON history_store.%I USING brin (%s) WITH (autosummarize = on, pages_per_range = 32)';
    name text;
    bounds text;
    remaining bigint;
BEGIN
    SELECT relname, pg_get_expr(relpartbound, oid), count(*) OVER () - 1 INTO name, bounds, remaining
    FROM pg_inherits JOIN pg_class ON pg_class.oid = inhrelid
    WHERE inhparent = 'history_store.old_events'::regclass ORDER BY relname LIMIT 1;
    IF FOUND THEN
        EXECUTE format(
            'INSERT INTO history_store.event_objects SELECT cluster_id, %s, timestamp_ns, subject_id, object_id '
            'FROM (SELECT DISTINCT cluster_id, %s AS timestamp_ns, subject_id, object_id FROM history_store.%I) e',
            object_key, day, name
        );
        EXECUTE format(
            'INSERT INTO history_store.event_kinds SELECT e.cluster_id, type, %s, change, detail, resources '
            'FROM (SELECT DISTINCT cluster_id, type, change, detail, shape_id FROM history_store.%I) e '
            'LEFT JOIN history_store.resource_maps m ON (m.cluster_id, resource_map_id) = (e.cluster_id, shape_id) '
            'ON CONFLICT DO NOTHING',
            kind_key, name
        );
        EXECUTE format('CREATE TABLE history_store.%I PARTITION OF history_store.events %s', substr(name, 5), bounds);
        EXECUTE format(
            'INSERT INTO history_store.events SELECT cluster_id, position, timestamp_ns, %s, %s, '
            'CASE WHEN %3$s THEN reference_id::uuid END, CASE WHEN NOT %3$s THEN reference_id END, message '
            'FROM history_store.%I',
            object_key, kind_key, is_uuid, name
        );
        EXECUTE format(
            index_ranges, substr(name, 5) || '_ranges_idx', substr(name, 5),
            'position int8_minmax_multi_ops, timestamp_ns int8_minmax_multi_ops, '
            'history.to_time(timestamp_ns) timestamptz_minmax_multi_ops'
        );
        EXECUTE format('DROP TABLE history_store.%I', name);
        RETURN NEXT format('Moved the events of the week of %s; weeks left: %s.', right(name, 8)::date, remaining);
        RETURN;
    END IF;

    -- The indexes that the next revision makes on `pods` take these over.
    SELECT relname, count(*) OVER () - 1 INTO name, remaining
    FROM pg_inherits JOIN pg_class ON pg_class.oid = inhrelid
    WHERE inhparent = 'history_store.pods'::regclass AND to_regclass(format('history_store.%s_name_idx', relname)) IS NULL
    ORDER BY relname LIMIT 1;
    IF FOUND THEN
        EXECUTE format(
            'CREATE INDEX %I ON history_store.%I USING hash (coalesce(pod_name, told_name))', name || '_name_idx', name
        );
        EXECUTE format(
            'CREATE INDEX %I ON history_store.%I (cluster_id, closed_ns) WHERE waits IS NOT NULL', name || '_waits_idx', name
        );
        IF name <> 'pods_open' THEN
            EXECUTE format(
                index_ranges, name || '_ranges_idx', name,
                'start_ns int8_minmax_multi_ops, end_ns int8_minmax_multi_ops, '
                'history.to_time(requested_ns) timestamptz_minmax_multi_ops, '
                'history.to_time(start_ns) timestamptz_minmax_multi_ops, '
                'history.to_time(end_ns) timestamptz_minmax_multi_ops'
            );
        END IF;
        RETURN NEXT format('Indexed %s; tables of pods left: %s.', name, remaining);
    END IF;
END $$;
