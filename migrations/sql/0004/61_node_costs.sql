-- The pod facts are made again after this migration, and their keys get these then.
ALTER TABLE history_store.usage_keys ADD pool text, ADD node_size text;
ALTER TABLE history_store.pruned_keys ADD pool text, ADD node_size text;
ALTER TABLE history_store.rates ALTER per_hour DROP NOT NULL, ADD share numeric NOT NULL;

ALTER TABLE history_store.closed_statements ADD from_release_2 boolean NOT NULL DEFAULT true;
ALTER TABLE history_store.closed_statements ALTER from_release_2 SET DEFAULT false;
ALTER TABLE history_store.statement_lines ADD mean_rate numeric;

CREATE TABLE history_store.node_spans (
    cluster_id integer NOT NULL,
    node_serial bigint NOT NULL,
    from_ns bigint NOT NULL,
    until_ns bigint NOT NULL,
    pool text,
    node_size text NOT NULL,
    is_shared boolean NOT NULL,
    CONSTRAINT node_spans_pkey PRIMARY KEY (cluster_id, node_serial, from_ns)
);
CREATE INDEX node_spans_shared_idx ON history_store.node_spans (cluster_id) WHERE is_shared;

CREATE TABLE history_store.billed_totals (
    cluster_id integer NOT NULL,
    grain_ns bigint NOT NULL,
    bucket_ns bigint NOT NULL,
    is_pruned boolean NOT NULL,
    key_id bigint NOT NULL,
    resource text NOT NULL,
    billed_amount numeric NOT NULL,
    node_cost numeric NOT NULL,
    CONSTRAINT billed_totals_pkey PRIMARY KEY (cluster_id, grain_ns, bucket_ns, is_pruned, key_id, resource)
);

CREATE TABLE history_store.pruned_spans (
    cluster_id integer NOT NULL,
    key_id bigint NOT NULL,
    node_serial bigint NOT NULL,
    resource_map_id bigint NOT NULL,
    from_ns bigint NOT NULL,
    until_ns bigint NOT NULL
);
CREATE INDEX pruned_spans_cluster_id_from_ns_idx ON history_store.pruned_spans (cluster_id, from_ns);
