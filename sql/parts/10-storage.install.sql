/*
 * Storage.  Only the C code reads and writes these tables, and it knows their
 * columns by position (src/server/store/relations.h).  src/README.md explains
 * them.  They start empty, so that a restore can fill them.
 */

CREATE TYPE stored_role;
CREATE FUNCTION stored_role_in(cstring) RETURNS stored_role
    AS 'MODULE_PATHNAME', 'etcdwatch_stored_role_in' LANGUAGE C STRICT STABLE;
CREATE FUNCTION stored_role_out(stored_role) RETURNS cstring
    AS 'MODULE_PATHNAME', 'etcdwatch_stored_role_out' LANGUAGE C STRICT STABLE;
CREATE TYPE stored_role (INPUT = stored_role_in, OUTPUT = stored_role_out, LIKE = oid);
CREATE CAST (stored_role AS oid) WITHOUT FUNCTION AS IMPLICIT;
COMMENT ON TYPE stored_role IS 'internal: a regrole that can be restored where the role is missing';
COMMENT ON FUNCTION stored_role_in IS 'internal: input of stored_role';
COMMENT ON FUNCTION stored_role_out IS 'internal: output of stored_role';
COMMENT ON CAST (stored_role AS oid) IS 'internal: lets stored_role be indexed and compared';

CREATE TABLE history (
    ticket          bigint NOT NULL,
    version         bigint,
    create_revision bigint,
    lease           bigint,
    replaces        bigint,
    previous        bigint,
    settled         bigint,
    superseded      bigint,
    committed_at    timestamptz,
    key             text COLLATE "C" NOT NULL,
    value           text,
    PRIMARY KEY (ticket, key) WITH (deduplicate_items = off)
) USING heap WITH (autovacuum_vacuum_scale_factor = 0.05, vacuum_truncate = off,
                   autovacuum_analyze_threshold = 2000000000); -- no query is planned on it
CREATE INDEX history_versions
    ON history (key text_pattern_ops, (2 * ticket + (version IS NULL)::int) DESC)
    WITH (deduplicate_items = off);
ALTER TABLE history ALTER key SET STORAGE MAIN, ALTER value SET STORAGE MAIN;
COMMENT ON TABLE history IS 'internal: every version of every key that is not yet reclaimed';

DO $$
BEGIN
    ALTER TABLE history ALTER value SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
    NULL;
END
$$;

CREATE TABLE commits (
    revision     bigint PRIMARY KEY,
    ticket       bigint UNIQUE,
    rows_left    bigint,
    previous     bigint,
    settled      bigint,
    superseded   bigint,
    committed_at timestamptz
) USING heap;
COMMENT ON TABLE commits IS 'internal: revisions that are large or have no events';

CREATE TABLE epochs (
    revision   bigint PRIMARY KEY,
    safe_point bigint
) USING heap;
COMMENT ON TABLE epochs IS 'internal: jumps of the revision counter';

CREATE TABLE compactions (
    revision     bigint PRIMARY KEY,
    superseded   bigint,
    committed_at timestamptz
) USING heap;
COMMENT ON TABLE compactions IS 'internal: the compacted revision';

CREATE TABLE progress (
    id              bigint PRIMARY KEY,
    settled         bigint,
    reclaimed       bigint,
    reclaimed_bytes bigint,
    first_epoch     bigint,
    reclaimed_key   text COLLATE "C"
) USING heap WITH (vacuum_truncate = off);
COMMENT ON TABLE progress IS 'internal: how far the worker has come';

CREATE TABLE restores (
    xid bigint PRIMARY KEY
) USING heap;
COMMENT ON TABLE restores IS 'internal: transactions that loaded a dump since the last epoch';

CREATE TABLE plain_keys (
    lease bigint,
    token bigint,
    key   text COLLATE "C" PRIMARY KEY
) USING heap WITH (vacuum_truncate = off);
CREATE INDEX plain_keys_by_lease ON plain_keys (lease) WHERE lease IS NOT NULL;
COMMENT ON TABLE plain_keys IS 'internal: a row to lock for each put key and each lock';

CREATE TABLE granted_leases (
    id         bigint PRIMARY KEY,
    serial     bigint NOT NULL,
    ttl        interval NOT NULL,
    expires_by timestamptz,
    owner      stored_role NOT NULL,
    last_error text
) USING heap WITH (vacuum_truncate = off);
COMMENT ON TABLE granted_leases IS 'internal: what is durable of each lease';

CREATE TABLE leased_rows (
    lease bigint,
    key   text COLLATE "C",
    PRIMARY KEY (lease, key)
) USING heap WITH (vacuum_truncate = off);
COMMENT ON TABLE leased_rows IS 'internal: the keys of table rows that hang on a lease';

CREATE TABLE tracked_tables (
    prefix       text COLLATE "C" PRIMARY KEY,
    tbl          regclass NOT NULL UNIQUE,
    columns      text[] NOT NULL,
    key_columns  text[] NOT NULL,
    lease_column text
) USING heap;
COMMENT ON TABLE tracked_tables IS 'internal: what track() was told';

CREATE TABLE generations (
    prefix    text COLLATE "C",
    began     bigint,
    tbl       regclass,
    columns   text[],
    selectors stored_role[],
    grantees  stored_role[],
    PRIMARY KEY (prefix, began)
) USING heap;
CREATE INDEX generations_by_table ON generations (tbl);
CREATE INDEX generations_by_age ON generations (began);
COMMENT ON TABLE generations IS 'internal: which table and columns a prefix showed, and when';

CREATE TABLE prefix_grants (
    prefix    text COLLATE "C",
    grantee   stored_role,
    tbl       regclass,
    may_write boolean NOT NULL,
    PRIMARY KEY (prefix, grantee, tbl)
) USING heap;
COMMENT ON TABLE prefix_grants IS 'internal: what grant_prefix() was told';

CREATE TABLE channels (
    channel text COLLATE "C" PRIMARY KEY,
    prefix  text COLLATE "C" NOT NULL,
    owner   stored_role NOT NULL
) USING heap;
COMMENT ON TABLE channels IS 'internal: what subscribe() was told';

CREATE FUNCTION notice_restore() RETURNS trigger
    AS 'MODULE_PATHNAME', 'etcdwatch_notice_restore' LANGUAGE C;
COMMENT ON FUNCTION notice_restore IS 'internal: resets shared memory when a dump is loaded';

CREATE FUNCTION filter_row() RETURNS trigger
    AS 'MODULE_PATHNAME', 'etcdwatch_filter_row' LANGUAGE C;
COMMENT ON FUNCTION filter_row IS 'internal: skips a publisher''s rows, and grants to missing roles';

DO $$
DECLARE
    tbl regclass;
BEGIN
    FOREACH tbl IN ARRAY '{history, commits, epochs, compactions, progress, restores,
        plain_keys, granted_leases, leased_rows, tracked_tables, generations, prefix_grants,
        channels}'::regclass[]
    LOOP
        EXECUTE format($sql$
            CREATE TRIGGER notice_restore BEFORE INSERT ON %1$s
                EXECUTE FUNCTION notice_restore();
            CREATE TRIGGER filter_row BEFORE INSERT OR UPDATE OR DELETE ON %1$s
                FOR EACH ROW EXECUTE FUNCTION filter_row();
            ALTER TABLE %1$s ENABLE ALWAYS TRIGGER notice_restore,
                ENABLE ALWAYS TRIGGER filter_row, ENABLE ROW LEVEL SECURITY
            $sql$, tbl);

        IF tbl NOT IN ('progress'::regclass, 'restores'::regclass) THEN
            PERFORM pg_extension_config_dump(tbl, '');
        END IF;
    END LOOP;
END
$$;
