-- The cluster of this name, or else all, each with the window cut off at its last observed moment.
-- A null leaves the window open on that side. Warns if it touches a gap, or if the tables are not current.
CREATE OR REPLACE FUNCTION {{ store }}.chosen_clusters(p_name text, p_from bigint, p_until bigint)
RETURNS TABLE (cluster_id integer, name text, from_ns bigint, until_ns bigint)
LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_column
DECLARE
    touched bigint;
    doubt text;
BEGIN
    IF p_until < p_from THEN
        RAISE EXCEPTION 'the window is reversed: it starts at % and ends at %',
            history.to_time(p_from), history.to_time(p_until) USING ERRCODE = '22023';
    END IF;
    FOR cluster_id, name, from_ns, until_ns IN
        SELECT c.cluster_id, c.name, coalesce(p_from, 0), least(p_until, coalesce(p.observed_ns, 0))
        FROM {{ store }}.clusters c LEFT JOIN {{ store }}.progress p USING (cluster_id)
        WHERE p_name IS NULL OR c.name = p_name ORDER BY c.name
    LOOP
        SELECT count(*) INTO touched FROM {{ store }}.gaps g
        WHERE g.cluster_id = chosen_clusters.cluster_id AND g.start_ns < until_ns
            AND (g.end_ns > from_ns OR g.start_ns >= from_ns);
        IF touched > 0 THEN
            RAISE WARNING 'the answer touches % in cluster %: see history.gaps',
                touched || CASE touched WHEN 1 THEN ' gap' ELSE ' gaps' END, name;
        END IF;
        SELECT l.caveat INTO doubt FROM {{ store }}.lag l WHERE l.cluster_id = chosen_clusters.cluster_id;
        IF doubt IS NOT NULL THEN
            RAISE WARNING '%', doubt;
        END IF;
        RETURN NEXT;
    END LOOP;
    IF NOT FOUND AND p_name IS NOT NULL THEN
        RAISE EXCEPTION 'unknown cluster %', quote_literal(p_name) USING ERRCODE = '22023', HINT = (
            SELECT coalesce('Choose from ' || string_agg(c.name, ', ' ORDER BY c.name), 'Nothing is stored yet')
            FROM {{ store }}.clusters c
        );
    END IF;
END $$;
