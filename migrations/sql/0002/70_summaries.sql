CREATE TABLE history_store.summarized (
    cluster_id INTEGER NOT NULL,
    until_ns BIGINT NOT NULL,
    CONSTRAINT summarized_pkey PRIMARY KEY (cluster_id)
);

CREATE TABLE history_store.summary_keys (
    cluster_id INTEGER NOT NULL,
    key_id BIGINT NOT NULL,
    partition_id TEXT COLLATE "C",
    queue TEXT,
    user_name TEXT,
    group_name TEXT,
    namespace TEXT,
    instance_type TEXT,
    kind TEXT NOT NULL,
    further TEXT,
    workload TEXT,
    creator TEXT,
    CONSTRAINT summary_keys_pkey PRIMARY KEY (cluster_id, key_id)
);

CREATE TABLE history_store.summed_holdings (
    cluster_id INTEGER NOT NULL,
    closed_day_ns BIGINT NOT NULL,
    day_ns BIGINT NOT NULL,
    key_id BIGINT NOT NULL,
    resource_map_id BIGINT,
    told_pods INTEGER NOT NULL,
    oom_kills INTEGER NOT NULL,
    estimated BOOLEAN NOT NULL,
    held_ns NUMERIC NOT NULL,
    application_id TEXT NOT NULL
);
CREATE INDEX summed_holdings_days_idx ON history_store.summed_holdings (cluster_id, closed_day_ns, day_ns);

CREATE TABLE history_store.summed_use (
    cluster_id INTEGER NOT NULL,
    closed_day_ns BIGINT NOT NULL,
    day_ns BIGINT NOT NULL,
    key_id BIGINT NOT NULL,
    resource TEXT NOT NULL,
    measured NUMERIC,
    used NUMERIC,
    peak NUMERIC,
    request NUMERIC
);
CREATE INDEX summed_use_days_idx ON history_store.summed_use (cluster_id, closed_day_ns, day_ns);

CREATE TABLE history_store.summed_endings (
    cluster_id INTEGER NOT NULL,
    closed_day_ns BIGINT NOT NULL,
    day_ns BIGINT NOT NULL,
    key_id BIGINT NOT NULL,
    resource_map_id BIGINT,
    exit_code INTEGER,
    pods INTEGER NOT NULL,
    estimated BOOLEAN NOT NULL,
    phase TEXT,
    exit_reason TEXT,
    end_reason TEXT,
    held_ns NUMERIC NOT NULL
);
CREATE INDEX summed_endings_days_idx ON history_store.summed_endings (cluster_id, closed_day_ns, day_ns);

CREATE TABLE history_store.summed_runs (
    cluster_id INTEGER NOT NULL,
    closed_day_ns BIGINT NOT NULL,
    day_ns BIGINT NOT NULL,
    key_id BIGINT NOT NULL,
    submitted_ns BIGINT NOT NULL,
    first_ns BIGINT NOT NULL,
    start_ns BIGINT,
    end_ns BIGINT,
    decided_ns BIGINT,
    failed INTEGER,
    has_ended BOOLEAN NOT NULL,
    application_failed BOOLEAN,
    run TEXT NOT NULL
);
CREATE INDEX summed_runs_days_idx ON history_store.summed_runs (cluster_id, closed_day_ns, day_ns);

CREATE TABLE history_store.packed_spans (
    cluster_id INTEGER NOT NULL,
    closed_day_ns BIGINT NOT NULL,
    day_ns BIGINT NOT NULL,
    is_asked BOOLEAN NOT NULL,
    partition_id TEXT COLLATE "C",
    queue_id TEXT COLLATE "C" NOT NULL,
    queue TEXT,
    packed BYTEA NOT NULL
);
CREATE INDEX packed_spans_days_idx ON history_store.packed_spans (cluster_id, closed_day_ns, day_ns);

CREATE TABLE history_store.unmatched_pods (
    cluster_id INTEGER NOT NULL,
    closed_day_ns BIGINT NOT NULL,
    day_ns BIGINT NOT NULL,
    uid TEXT NOT NULL
);
CREATE INDEX unmatched_pods_days_idx ON history_store.unmatched_pods (cluster_id, closed_day_ns, day_ns);
