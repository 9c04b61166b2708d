\echo Use "CREATE EXTENSION etcdwatch" to load this file. \quit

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
                ENABLE ALWAYS TRIGGER filter_row
            $sql$, tbl);

        IF tbl NOT IN ('progress'::regclass, 'restores'::regclass) THEN
            PERFORM pg_extension_config_dump(tbl, '');
        END IF;
    END LOOP;
END
$$;

/* Row types */

CREATE TYPE entry AS (
    key             text COLLATE "C",
    value           text,
    create_revision bigint,
    mod_revision    bigint,
    version         bigint,
    lease           bigint
);
COMMENT ON TYPE entry IS 'a key as of one revision';

CREATE TYPE event AS (
    revision        bigint,
    type            text,
    key             text COLLATE "C",
    value           text,
    prev_value      text,
    create_revision bigint,
    version         bigint,
    lease           bigint,
    more            boolean
);
COMMENT ON TYPE event IS 'a put, a delete, or the progress row that ends a batch';

/* Tracking tables */

CREATE FUNCTION track(tbl regclass, prefix text = NULL, columns text[] = NULL,
                      key_columns text[] = NULL, lease_column text = NULL) RETURNS text
    AS 'MODULE_PATHNAME', 'etcdwatch_track' LANGUAGE C;
COMMENT ON FUNCTION track IS 'make each row of a table a key, and return the prefix';

CREATE FUNCTION untrack(tbl regclass) RETURNS void
    AS 'MODULE_PATHNAME', 'etcdwatch_untrack' LANGUAGE C;
COMMENT ON FUNCTION untrack IS 'stop tracking a table, and delete its keys';

CREATE FUNCTION verify() RETURNS TABLE (key text, problem text)
    AS 'MODULE_PATHNAME', 'etcdwatch_verify' LANGUAGE C;
COMMENT ON FUNCTION verify IS 'list where tracked tables and their keys differ';

CREATE FUNCTION resync(tbl regclass) RETURNS bigint
    AS 'MODULE_PATHNAME', 'etcdwatch_resync' LANGUAGE C;
COMMENT ON FUNCTION resync IS 'make the keys equal a table again, and count those that differed';

CREATE FUNCTION capture() RETURNS trigger
    AS 'MODULE_PATHNAME', 'etcdwatch_capture' LANGUAGE C;
COMMENT ON FUNCTION capture IS 'internal: the trigger on tracked tables';

CREATE VIEW tracked WITH (security_barrier) AS
    SELECT tbl, prefix, columns, key_columns, lease_column
    FROM tracked_tables
    WHERE coalesce(has_any_column_privilege(tbl, 'SELECT, INSERT, UPDATE'), true)
       OR pg_has_role((SELECT relowner FROM pg_class WHERE oid = tbl), 'USAGE');
COMMENT ON VIEW tracked IS 'the tracked tables on which the current role has a privilege';

/* Reading */

CREATE FUNCTION revision() RETURNS bigint
    AS 'MODULE_PATHNAME', 'etcdwatch_revision' LANGUAGE C;
COMMENT ON FUNCTION revision IS 'the current revision';

CREATE FUNCTION revision_time(revision bigint) RETURNS timestamptz
    AS 'MODULE_PATHNAME', 'etcdwatch_revision_time' LANGUAGE C;
COMMENT ON FUNCTION revision_time IS 'the time of the newest commit at or below a revision';

CREATE FUNCTION get(key text, at_revision bigint = NULL, for_update boolean = false)
    RETURNS SETOF entry
    AS 'MODULE_PATHNAME', 'etcdwatch_get' LANGUAGE C ROWS 1;
COMMENT ON FUNCTION get IS 'read one key';

CREATE FUNCTION range(prefix text = '', at_revision bigint = NULL, after_key text = NULL,
                      max_rows bigint = NULL, max_bytes bigint = NULL,
                      keys_only boolean = false, from_key text = NULL, to_key text = NULL)
    RETURNS SETOF entry
    AS 'MODULE_PATHNAME', 'etcdwatch_range' LANGUAGE C;
COMMENT ON FUNCTION range IS 'read keys in order, as of one revision';

/* Writing */

CREATE FUNCTION put(key text, value text, lease bigint = NULL) RETURNS void
    AS 'MODULE_PATHNAME', 'etcdwatch_put' LANGUAGE C;
COMMENT ON FUNCTION put IS 'set a key';

CREATE FUNCTION delete(key text) RETURNS boolean
    AS 'MODULE_PATHNAME', 'etcdwatch_delete' LANGUAGE C;
COMMENT ON FUNCTION delete IS 'delete a key, and tell whether it existed';

CREATE FUNCTION delete_prefix(prefix text) RETURNS bigint
    AS 'MODULE_PATHNAME', 'etcdwatch_delete_prefix' LANGUAGE C;
COMMENT ON FUNCTION delete_prefix IS 'delete the keys with a prefix, and count them';

CREATE FUNCTION put_if(key text, value text, mod_revision bigint, lease bigint = NULL)
    RETURNS boolean
    AS 'MODULE_PATHNAME', 'etcdwatch_put_if' LANGUAGE C;
COMMENT ON FUNCTION put_if IS 'set a key if it was last changed at mod_revision (0: is absent)';

CREATE FUNCTION delete_if(key text, mod_revision bigint) RETURNS boolean
    AS 'MODULE_PATHNAME', 'etcdwatch_delete_if' LANGUAGE C;
COMMENT ON FUNCTION delete_if IS 'delete a key if it was last changed at mod_revision';

/* Watching */

CREATE FUNCTION watch(prefix text, after_revision bigint, timeout interval = '0',
                      max_events bigint = 1000, max_bytes bigint = 4194304,
                      exact boolean = false, with_prev boolean = false,
                      split boolean = false, after_key text = NULL,
                      from_key text = NULL, to_key text = NULL)
    RETURNS SETOF event
    AS 'MODULE_PATHNAME', 'etcdwatch_watch' LANGUAGE C;
COMMENT ON FUNCTION watch IS 'the next batch of events after a revision, then a progress row';

CREATE FUNCTION subscribe(channel text, prefix text) RETURNS void
    AS 'MODULE_PATHNAME', 'etcdwatch_subscribe' LANGUAGE C;
COMMENT ON FUNCTION subscribe IS 'notify a channel whenever a key with a prefix changes';

CREATE FUNCTION unsubscribe(channel text) RETURNS void
    AS 'MODULE_PATHNAME', 'etcdwatch_unsubscribe' LANGUAGE C;
COMMENT ON FUNCTION unsubscribe IS 'end a subscription';

CREATE VIEW subscriptions WITH (security_barrier) AS
    SELECT channel, prefix, owner::oid::regrole
    FROM channels
    WHERE pg_has_role(owner, 'USAGE');
COMMENT ON VIEW subscriptions IS 'the subscriptions of the current role''s roles';

CREATE FUNCTION list_watchers()
    RETURNS TABLE (pid integer, prefix text, after_revision bigint, since timestamptz)
    AS 'MODULE_PATHNAME', 'etcdwatch_list_watchers' LANGUAGE C;
COMMENT ON FUNCTION list_watchers IS 'internal: the rows of the watchers view';

CREATE VIEW watchers AS SELECT * FROM list_watchers();
COMMENT ON VIEW watchers IS 'the calls that are now in watch()';

/* Compaction */

CREATE FUNCTION compact(revision bigint) RETURNS void
    AS 'MODULE_PATHNAME', 'etcdwatch_compact' LANGUAGE C;
COMMENT ON FUNCTION compact IS 'give up the history before a revision';

CREATE FUNCTION compacted_revision() RETURNS bigint
    AS 'MODULE_PATHNAME', 'etcdwatch_compacted_revision' LANGUAGE C;
COMMENT ON FUNCTION compacted_revision IS 'the revision before which history is given up';

/* Leases */

CREATE FUNCTION lease_grant(ttl interval, id bigint = NULL) RETURNS bigint
    AS 'MODULE_PATHNAME', 'etcdwatch_lease_grant' LANGUAGE C;
COMMENT ON FUNCTION lease_grant IS 'make a lease, and return its id';

CREATE FUNCTION lease_renew(id bigint) RETURNS interval
    AS 'MODULE_PATHNAME', 'etcdwatch_lease_renew' LANGUAGE C;
COMMENT ON FUNCTION lease_renew IS 'give a lease its full time again';

CREATE FUNCTION lease_renew_many(ids bigint[]) RETURNS SETOF bigint
    AS 'MODULE_PATHNAME', 'etcdwatch_lease_renew_many' LANGUAGE C;
COMMENT ON FUNCTION lease_renew_many IS 'renew leases, and return the ids that are gone';

CREATE FUNCTION lease_revoke(id bigint) RETURNS void
    AS 'MODULE_PATHNAME', 'etcdwatch_lease_revoke' LANGUAGE C;
COMMENT ON FUNCTION lease_revoke IS 'end a lease, and delete its keys and rows';

CREATE FUNCTION lease_keys(id bigint) RETURNS SETOF text
    AS 'MODULE_PATHNAME', 'etcdwatch_lease_keys' LANGUAGE C;
COMMENT ON FUNCTION lease_keys IS 'the keys that hang on a lease';

CREATE FUNCTION lease_remaining(id bigint) RETURNS interval
    AS 'MODULE_PATHNAME', 'etcdwatch_lease_remaining' LANGUAGE C;
COMMENT ON FUNCTION lease_remaining IS 'internal: a column of the leases view';

CREATE VIEW leases WITH (security_barrier) AS
    SELECT id, ttl, lease_remaining(id) AS remaining, owner::oid::regrole, last_error
    FROM granted_leases
    WHERE pg_has_role(owner, 'USAGE') OR pg_has_role('pg_read_all_stats', 'USAGE');
COMMENT ON VIEW leases IS 'the leases of the current role''s roles; all, for pg_monitor';

/* Locks and elections */

CREATE FUNCTION try_lock(name text, lease bigint, value text = '') RETURNS bigint
    AS 'MODULE_PATHNAME', 'etcdwatch_try_lock' LANGUAGE C;
COMMENT ON FUNCTION try_lock IS 'take a lock and return its token, or NULL without waiting';

CREATE PROCEDURE lock(name text, lease bigint, timeout interval = NULL, value text = '',
                      INOUT token bigint = NULL)
    AS 'MODULE_PATHNAME', 'etcdwatch_lock' LANGUAGE C;
COMMENT ON PROCEDURE lock IS 'wait in line for a lock, take it and commit';

CREATE FUNCTION unlock(name text, lease bigint) RETURNS boolean
    AS 'MODULE_PATHNAME', 'etcdwatch_unlock' LANGUAGE C;
COMMENT ON FUNCTION unlock IS 'release a lock, and tell whether the lease held it';

CREATE FUNCTION holder(name text) RETURNS TABLE (token bigint, lease bigint, value text)
    AS 'MODULE_PATHNAME', 'etcdwatch_holder' LANGUAGE C ROWS 1;
COMMENT ON FUNCTION holder IS 'who holds a lock';

CREATE FUNCTION fence(name text, token bigint) RETURNS boolean
    AS 'MODULE_PATHNAME', 'etcdwatch_fence' LANGUAGE C;
COMMENT ON FUNCTION fence IS 'let this transaction commit only while a token holds a lock';

/* Rights and operation */

CREATE FUNCTION grant_prefix(role name, prefix text, access text) RETURNS void
    AS 'MODULE_PATHNAME', 'etcdwatch_grant_prefix' LANGUAGE C;
COMMENT ON FUNCTION grant_prefix IS 'let a role read or write the keys with a prefix';

CREATE FUNCTION revoke_prefix(role name, prefix text) RETURNS void
    AS 'MODULE_PATHNAME', 'etcdwatch_revoke_prefix' LANGUAGE C;
COMMENT ON FUNCTION revoke_prefix IS 'take back what grant_prefix() gave';

CREATE VIEW grants WITH (security_barrier) AS
    SELECT CASE grantee::oid WHEN 0 THEN 'public' ELSE pg_get_userbyid(grantee) END AS role,
           prefix,
           CASE WHEN may_write THEN 'write' ELSE 'read' END AS access,
           nullif(tbl, 0)::regclass AS tbl
    FROM prefix_grants
    WHERE grantee::oid = 0
       OR grantee IN (SELECT oid FROM pg_roles)
          AND (pg_has_role(grantee, 'USAGE')
               OR coalesce(pg_has_role((SELECT relowner FROM pg_class WHERE oid = tbl), 'USAGE'),
                           pg_has_role('pg_database_owner', 'USAGE')));
COMMENT ON VIEW grants IS 'the prefixes that the current role has, or may revoke';

CREATE FUNCTION read_status(
    OUT revision bigint, OUT compacted_revision bigint, OUT history_bytes bigint,
    OUT watchers bigint, OUT leases bigint, OUT overdue_leases bigint,
    OUT worker_pid integer, OUT worker_seen_at timestamptz,
    OUT last_error text, OUT last_error_at timestamptz,
    OUT events_scanned bigint, OUT events_delivered bigint, OUT events_from_memory bigint)
    RETURNS SETOF record
    AS 'MODULE_PATHNAME', 'etcdwatch_read_status' LANGUAGE C ROWS 1;
COMMENT ON FUNCTION read_status IS 'internal: the row of the status view';

CREATE VIEW status AS SELECT * FROM read_status();
COMMENT ON VIEW status IS 'one row of figures to monitor';

/*
 * The functions check rights themselves.  Default privileges must not open the
 * storage, and neither may pg_read_all_data, which row security still binds.
 */

DO $$
DECLARE
    grantee text;
    tbl regclass;
BEGIN
    FOR grantee IN
        SELECT DISTINCT CASE acl.grantee WHEN 0 THEN 'PUBLIC' ELSE acl.grantee::regrole::text END
        FROM pg_class, aclexplode(relacl) acl
        WHERE relnamespace = '@extschema@'::regnamespace AND acl.grantee <> relowner
    LOOP
        EXECUTE 'REVOKE ALL ON ALL TABLES IN SCHEMA @extschema@ FROM ' || grantee;
    END LOOP;

    FOR tbl IN SELECT tgrelid FROM pg_trigger WHERE tgfoid = 'notice_restore'::regproc LOOP
        EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', tbl);
    END LOOP;
END
$$;

GRANT USAGE ON SCHEMA @extschema@ TO PUBLIC;
GRANT EXECUTE ON ALL ROUTINES IN SCHEMA @extschema@ TO PUBLIC;
REVOKE ALL ON FUNCTION notice_restore, filter_row, read_status FROM PUBLIC;
GRANT SELECT ON tracked, subscriptions, watchers, leases, grants TO PUBLIC;
GRANT SELECT ON status TO pg_monitor, pg_database_owner;
GRANT EXECUTE ON FUNCTION read_status TO pg_monitor, pg_database_owner;
COMMENT ON SCHEMA @extschema@ IS 'revisions, watches, leases and locks for ordinary tables';
