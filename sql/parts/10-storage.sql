/*
 * Storage.  Only the C code writes these relations, and it knows their columns
 * by position (src/server/store/relations.h).  They are materialized views that
 * cannot be refreshed, because SQL cannot write those, and tools that copy or
 * rewrite tables pass them by.  src/README.md explains them.
 *
 * The update gives them the files of 1.0's tables.  So a column can only be
 * appended, and is NULL in older rows.
 */

CREATE FUNCTION sealed() RETURNS SETOF record
    AS 'MODULE_PATHNAME', 'etcdwatch_sealed' LANGUAGE C;
COMMENT ON FUNCTION sealed IS 'internal: the query of the storage, which raises an error';

CREATE MATERIALIZED VIEW stored_history USING heap
WITH (autovacuum_vacuum_scale_factor = 0.05, vacuum_truncate = off,
      autovacuum_analyze_threshold = 2000000000) -- no query is planned on it
AS SELECT * FROM sealed() AS columns (
    ticket          bigint,
    version         bigint,
    create_revision bigint,
    lease           bigint,
    replaces        bigint,
    previous        bigint,
    settled         bigint,
    superseded      bigint,
    committed_at    timestamptz,
    key             bytea,
    value           bytea
) WITH NO DATA;
CREATE UNIQUE INDEX stored_history_pkey ON stored_history (ticket, key)
    WITH (deduplicate_items = off);
CREATE INDEX stored_history_versions
    ON stored_history (key, (2 * ticket + (version IS NULL)::int) DESC)
    WITH (deduplicate_items = off);
ALTER TABLE stored_history ALTER key SET STORAGE MAIN, ALTER value SET STORAGE MAIN;
COMMENT ON MATERIALIZED VIEW stored_history
    IS 'internal: every version of every key that is not yet reclaimed';

DO $$
BEGIN
    ALTER TABLE stored_history ALTER value SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
    NULL;
END
$$;

/* Reclaiming updates these three, and must find room in them on a full disk. */

CREATE MATERIALIZED VIEW stored_commits USING heap WITH (fillfactor = 50)
AS SELECT * FROM sealed() AS columns (
    revision     bigint,
    ticket       bigint,
    rows_left    bigint,
    previous     bigint,
    settled      bigint,
    superseded   bigint,
    committed_at timestamptz
) WITH NO DATA;
CREATE UNIQUE INDEX stored_commits_pkey ON stored_commits (revision);
CREATE UNIQUE INDEX stored_commits_ticket_key ON stored_commits (ticket);
COMMENT ON MATERIALIZED VIEW stored_commits
    IS 'internal: revisions that are large or have no events';

CREATE MATERIALIZED VIEW stored_compactions USING heap WITH (vacuum_truncate = off)
AS SELECT * FROM sealed() AS columns (
    revision     bigint,
    superseded   bigint,
    committed_at timestamptz,
    events_kept  boolean,
    reason       text
) WITH NO DATA;
CREATE UNIQUE INDEX stored_compactions_pkey ON stored_compactions (revision);
COMMENT ON MATERIALIZED VIEW stored_compactions IS 'internal: the compacted revision';

CREATE MATERIALIZED VIEW stored_progress USING heap WITH (fillfactor = 10, vacuum_truncate = off)
AS SELECT * FROM sealed() AS columns (
    id              bigint,
    settled         bigint,
    reclaimed       bigint,
    reclaimed_bytes bigint,
    first_epoch     bigint,
    reclaimed_key   bytea
) WITH NO DATA;
CREATE UNIQUE INDEX stored_progress_pkey ON stored_progress (id);
COMMENT ON MATERIALIZED VIEW stored_progress IS 'internal: how far the worker has come';

CREATE MATERIALIZED VIEW stored_epochs USING heap
AS SELECT * FROM sealed() AS columns (
    revision   bigint,
    safe_point bigint
) WITH NO DATA;
CREATE UNIQUE INDEX stored_epochs_pkey ON stored_epochs (revision);
COMMENT ON MATERIALIZED VIEW stored_epochs IS 'internal: jumps of the revision counter';

CREATE MATERIALIZED VIEW stored_restores USING heap
AS SELECT * FROM sealed() AS columns (
    xid         bigint,
    merged_from bigint
) WITH NO DATA;
CREATE UNIQUE INDEX stored_restores_pkey ON stored_restores (xid);
COMMENT ON MATERIALIZED VIEW stored_restores
    IS 'internal: transactions that loaded a dump since the last epoch';

CREATE MATERIALIZED VIEW stored_unreconciled USING heap
AS SELECT * FROM sealed() AS columns (
    tbl oid
) WITH NO DATA;
CREATE UNIQUE INDEX stored_unreconciled_pkey ON stored_unreconciled (tbl);
COMMENT ON MATERIALIZED VIEW stored_unreconciled
    IS 'internal: tracked tables that a restore may have left unlike their keys';

CREATE MATERIALIZED VIEW stored_plain_keys USING heap WITH (vacuum_truncate = off)
AS SELECT * FROM sealed() AS columns (
    lease bigint,
    token bigint,
    key   bytea
) WITH NO DATA;
CREATE UNIQUE INDEX stored_plain_keys_pkey ON stored_plain_keys (key);
CREATE INDEX stored_plain_keys_by_lease ON stored_plain_keys (lease) WHERE lease IS NOT NULL;
COMMENT ON MATERIALIZED VIEW stored_plain_keys
    IS 'internal: a row to lock for each put key and each lock';

CREATE MATERIALIZED VIEW stored_granted_leases USING heap WITH (vacuum_truncate = off)
AS SELECT * FROM sealed() AS columns (
    id         bigint,
    serial     bigint,
    ttl        interval,
    expires_by timestamptz,
    owner      stored_role,
    last_error text
) WITH NO DATA;
CREATE UNIQUE INDEX stored_granted_leases_pkey ON stored_granted_leases (id);
COMMENT ON MATERIALIZED VIEW stored_granted_leases IS 'internal: what is durable of each lease';

CREATE MATERIALIZED VIEW stored_leased_rows USING heap WITH (vacuum_truncate = off)
AS SELECT * FROM sealed() AS columns (
    lease bigint,
    key   bytea
) WITH NO DATA;
CREATE UNIQUE INDEX stored_leased_rows_pkey ON stored_leased_rows (lease, key);
COMMENT ON MATERIALIZED VIEW stored_leased_rows
    IS 'internal: the keys of table rows that hang on a lease';

CREATE MATERIALIZED VIEW stored_tracked_tables USING heap
AS SELECT * FROM sealed() AS columns (
    prefix          text COLLATE "C",
    tbl             regclass,
    columns         text[],
    key_columns     text[],
    lease_column    text,
    follows         text,
    exclude_columns text[],
    backlog_pages   bigint
) WITH NO DATA;
CREATE UNIQUE INDEX stored_tracked_tables_pkey ON stored_tracked_tables (prefix);
CREATE UNIQUE INDEX stored_tracked_tables_tbl_key ON stored_tracked_tables (tbl);
COMMENT ON MATERIALIZED VIEW stored_tracked_tables IS 'internal: what track() was told';

CREATE MATERIALIZED VIEW stored_backlog USING heap
AS SELECT * FROM sealed() AS columns (
    tbl        oid,
    member     oid,
    first      bigint,
    past       bigint,
    file       oid,
    last_error text
) WITH NO DATA;
CREATE UNIQUE INDEX stored_backlog_pkey ON stored_backlog (tbl, member, first);
COMMENT ON MATERIALIZED VIEW stored_backlog
    IS 'internal: pages of tracked tables whose keys lag behind a migration';

CREATE MATERIALIZED VIEW stored_generations USING heap
AS SELECT * FROM sealed() AS columns (
    prefix          text COLLATE "C",
    began           bigint,
    tbl             regclass,
    columns         text[],
    selectors       stored_role[],
    grantees        stored_role[],
    readers         stored_role[],
    reader_prefixes text[]
) WITH NO DATA;
CREATE UNIQUE INDEX stored_generations_pkey ON stored_generations (prefix, began);
CREATE INDEX stored_generations_by_table ON stored_generations (tbl);
CREATE INDEX stored_generations_by_age ON stored_generations (began);
COMMENT ON MATERIALIZED VIEW stored_generations
    IS 'internal: which table and columns a prefix showed, and when';

CREATE MATERIALIZED VIEW stored_prefix_grants USING heap
AS SELECT * FROM sealed() AS columns (
    prefix    text COLLATE "C",
    grantee   stored_role,
    tbl       regclass,
    may_write boolean
) WITH NO DATA;
CREATE UNIQUE INDEX stored_prefix_grants_pkey ON stored_prefix_grants (prefix, grantee, tbl);
COMMENT ON MATERIALIZED VIEW stored_prefix_grants IS 'internal: what grant_prefix() was told';

CREATE MATERIALIZED VIEW stored_channels USING heap
AS SELECT * FROM sealed() AS columns (
    channel       text COLLATE "C",
    prefix        text COLLATE "C",
    owner         stored_role,
    more_prefixes text[]
) WITH NO DATA;
CREATE UNIQUE INDEX stored_channels_pkey ON stored_channels (channel);
COMMENT ON MATERIALIZED VIEW stored_channels IS 'internal: what subscribe() was told';

CREATE MATERIALIZED VIEW stored_consumers USING heap WITH (vacuum_truncate = off, fillfactor = 50)
AS SELECT * FROM sealed() AS columns (
    name      text COLLATE "C",
    id        bigint,
    owner     stored_role,
    prefixes  text[],
    after     bigint,
    after_key bytea,
    acked_at  timestamptz,
    lost      boolean
) WITH NO DATA;
CREATE UNIQUE INDEX stored_consumers_pkey ON stored_consumers (name);
COMMENT ON MATERIALIZED VIEW stored_consumers IS 'internal: named consumers and their places';
