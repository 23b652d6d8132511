-- `yk-history` has taken these steps already, each in a transaction of its own. `alembic` has not.
DO $$ BEGIN WHILE EXISTS (SELECT FROM history_store.upgrade_step()) LOOP END LOOP; END $$;
DROP FUNCTION history_store.upgrade_step;
DROP TABLE history_store.old_events;

CREATE INDEX pods_name_idx ON history_store.pods USING hash (coalesce(pod_name, told_name));
CREATE INDEX pods_waits_idx ON history_store.pods (cluster_id, closed_ns) WHERE waits IS NOT NULL;

CREATE INDEX applications_start_at_idx ON history_store.applications (history.to_time(start_ns));
CREATE INDEX applications_running_at_idx ON history_store.applications (history.to_time(running_ns));
CREATE INDEX applications_end_at_idx ON history_store.applications (history.to_time(end_ns));
