-- When each key is the viewer's. Every other rule goes by this. A span that has not been reached yet is left out.
-- With `= ANY`, the planner would expect ten teams, and read all pods to find the viewer's.
CREATE VIEW history_team.key_teams AS
SELECT * FROM history_store.key_teams t
WHERE ARRAY[team] <@ (SELECT history_team.teams())
{% if on_citus %}
    -- Only through a join does the question's cluster reach `progress`, as Citus needs. Postgres plans that more slowly.
    AND EXISTS (SELECT FROM history_store.progress p WHERE p.cluster_id = t.cluster_id AND t.from_ns <= coalesce(p.observed_ns, 0));
{% else %}
    AND (from_ns = 0 OR from_ns <= (SELECT observed_ns FROM history_store.progress p WHERE p.cluster_id = t.cluster_id));
{% endif %}

CREATE VIEW history_team.pod_facts AS
SELECT * FROM history_store.pod_facts WHERE {{ is_own('history_store.pod_facts', dated_ns, last_ns) }};

CREATE VIEW history_team.unseen_facts AS
SELECT * FROM history_store.unseen_facts u WHERE {{ is_own('u', 'u.first_ns', 'u.first_ns') }};

CREATE VIEW history_team.pod_details AS
SELECT * FROM history_store.pod_details d WHERE (cluster_id, detail_id) IN (
    SELECT cluster_id, detail_id FROM history_team.pod_facts
    -- This holds anyway, and lets an index find the team's facts.
    WHERE (cluster_id, key_id) IN (SELECT cluster_id, key_id FROM history_team.key_teams)
    UNION SELECT cluster_id, detail_id FROM history_team.unseen_facts
);

-- A key outlasts its pods, and may then fit other rules than those that they fitted.
{% set its = "f.cluster_id = k.cluster_id AND f.key_id = k.key_id" %}
CREATE VIEW history_team.usage_keys AS
SELECT * FROM history_store.usage_keys k
WHERE (cluster_id, key_id) IN (SELECT cluster_id, key_id FROM history_team.key_teams) AND (
    EXISTS (SELECT FROM history_team.pod_facts f WHERE {{ its }} OFFSET 0)
    OR EXISTS (SELECT FROM history_team.unseen_facts f WHERE {{ its }} OFFSET 0)
    OR EXISTS (
        SELECT FROM history_store.pruned_totals f JOIN history_store.usage_state s USING (cluster_id)
        WHERE {{ its }} AND f.grain_ns = {{ quarter_ns }} AND NOT s.teams_unknown @> f.bucket_ns
            AND {{ is_own('f', 'f.bucket_ns', 'f.bucket_ns') }}
        OFFSET 0
    )
);

CREATE VIEW history_team.namespaces AS
SELECT * FROM history_store.namespaces
WHERE (cluster_id, name) IN (SELECT cluster_id, namespace FROM history_team.usage_keys);

CREATE VIEW history_team.label_guesses AS
SELECT * FROM history_store.label_guesses
WHERE kind = 'Node' OR (cluster_id, name) IN (SELECT cluster_id, name FROM history_team.namespaces);

-- For a team, history starts where its usage can be told from that of others: before, it is unknown and not zero.
CREATE VIEW history_team.progress AS
SELECT {{ columns(
    'progress', 'p',
    first_ns="CASE WHEN p.first_ns IS NOT NULL THEN least(greatest(p.first_ns, upper(s.teams_unknown)), p.observed_ns) END",
    cluster_state="NULL::jsonb",
) }}
FROM history_store.progress p LEFT JOIN history_store.usage_state s USING (cluster_id);

-- A team sees every limit of a user or a group, but the name only of one that has had a pod of its own.
-- Citus cannot look that up from within a column, so there it sees no name.
{% set user_limits %}
CASE WHEN v.user_limits = '[]' THEN v.user_limits ELSE (
    SELECT jsonb_agg(CASE
        WHEN entry ->> 'name' = '*' THEN entry
        {% if not on_citus %}
        WHEN (v.cluster_id, entry ->> 'kind', entry ->> 'name') IN (
            SELECT k.cluster_id, own.* FROM history_team.usage_keys k,
                LATERAL (VALUES ('user', k.user_name), ('group', k.group_name)) own (kind, name)
            WHERE own.name IS NOT NULL
        ) THEN entry
        {% endif %}
        ELSE entry || '{"name": null}'
    END ORDER BY place)
    FROM jsonb_array_elements(v.user_limits) WITH ORDINALITY entries (entry, place)
) END
{%- endset %}
CREATE VIEW history_team.queue_versions AS
SELECT {{ columns('queue_versions', 'v', user_limits=user_limits) }} FROM history_store.queue_versions v;
