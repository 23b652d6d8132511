CREATE TABLE history_store.projections (
    cluster_id INTEGER NOT NULL,
    stream TEXT NOT NULL,
    position BIGINT NOT NULL,
    version INTEGER NOT NULL,
    CONSTRAINT projections_pkey PRIMARY KEY (cluster_id, stream)
);

-- Version 1 is outdated, so the next writer folds the log again, while the stored rows go on answering.
INSERT INTO history_store.projections SELECT cluster_id, 'scheduler', next_position, 1 FROM history_store.progress;

ALTER TABLE history_store.progress
    DROP next_position, DROP newest_event_ns, DROP newest_file_event_ns, DROP shown_ids_position;
ALTER TABLE history_store.progress RENAME memo TO cluster_state;
ALTER TABLE history_store.progress ADD work_since_checkpoint BIGINT NOT NULL DEFAULT 0;

CREATE TABLE history_store.fold_checkpoints (
    cluster_id INTEGER NOT NULL,
    order_ns BIGINT NOT NULL,
    position BIGINT NOT NULL,
    horizon_ns BIGINT NOT NULL,
    content BYTEA NOT NULL,
    CONSTRAINT fold_checkpoints_pkey PRIMARY KEY (cluster_id, order_ns, position)
);

CREATE TABLE history_store.rebuilds (
    cluster_id INTEGER NOT NULL,
    plan BYTEA NOT NULL,
    checkpoint BYTEA,
    CONSTRAINT rebuilds_pkey PRIMARY KEY (cluster_id)
);

CREATE TABLE history_store.held_times (
    cluster_id INTEGER NOT NULL,
    position BIGINT NOT NULL,
    stated_ns BIGINT NOT NULL,
    held_ns BIGINT NOT NULL,
    CONSTRAINT held_times_pkey PRIMARY KEY (cluster_id, position)
);

CREATE INDEX held_times_cluster_id_held_ns_idx ON history_store.held_times (cluster_id, held_ns);

ALTER TABLE history_store.aliases ADD number BIGINT NOT NULL DEFAULT 0;
CREATE INDEX applications_cluster_id_serial_idx ON history_store.applications (cluster_id, serial);
