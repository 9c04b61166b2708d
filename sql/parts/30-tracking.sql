/* Tracking tables */

CREATE OR REPLACE FUNCTION track(tbl regclass, prefix text = NULL, columns text[] = NULL,
                      key_columns text[] = NULL, lease_column text = NULL,
                      exclude_columns text[] = NULL) RETURNS text
    AS 'MODULE_PATHNAME', 'etcdwatch_track' LANGUAGE C;
COMMENT ON FUNCTION track IS 'make each row of a table a key, and return the prefix';

CREATE OR REPLACE PROCEDURE track_concurrently(tbl regclass, prefix text = NULL,
        columns text[] = NULL, key_columns text[] = NULL, lease_column text = NULL,
        exclude_columns text[] = NULL)
    AS 'MODULE_PATHNAME', 'etcdwatch_track_concurrently' LANGUAGE C;
COMMENT ON PROCEDURE track_concurrently IS 'track a table, and fill its keys without holding up writers';

CREATE OR REPLACE FUNCTION untrack(tbl regclass) RETURNS void
    AS 'MODULE_PATHNAME', 'etcdwatch_untrack' LANGUAGE C;
COMMENT ON FUNCTION untrack IS 'stop tracking a table, and delete its keys';

CREATE OR REPLACE FUNCTION prefix_of(tbl regclass) RETURNS text
    AS 'MODULE_PATHNAME', 'etcdwatch_prefix_of' LANGUAGE C;
COMMENT ON FUNCTION prefix_of IS 'the prefix of a tracked table; an error for any other';

CREATE OR REPLACE FUNCTION verify() RETURNS TABLE (key text, problem text)
    AS 'MODULE_PATHNAME', 'etcdwatch_verify' LANGUAGE C;
COMMENT ON FUNCTION verify IS 'list where tracked tables and their keys differ';

CREATE OR REPLACE FUNCTION resync(tbl regclass) RETURNS bigint
    AS 'MODULE_PATHNAME', 'etcdwatch_resync' LANGUAGE C;
COMMENT ON FUNCTION resync IS 'make the keys equal a table again, and count those that differed';

CREATE OR REPLACE FUNCTION capture() RETURNS trigger
    AS 'MODULE_PATHNAME', 'etcdwatch_capture' LANGUAGE C;
COMMENT ON FUNCTION capture IS 'internal: the trigger on tracked tables';

CREATE OR REPLACE FUNCTION backlog_status(tbl regclass)
    RETURNS TABLE (progress double precision, last_error text)
    AS 'MODULE_PATHNAME', 'etcdwatch_backlog_status' LANGUAGE C ROWS 1;
COMMENT ON FUNCTION backlog_status IS 'internal: the last columns of the tracked view';

CREATE OR REPLACE VIEW tracked WITH (security_barrier) AS
    SELECT tbl, prefix, columns, key_columns, lease_column,
           follows, coalesce(exclude_columns, '{}') AS exclude_columns, progress, last_error
    FROM stored_tracked_tables, backlog_status(tbl)
    WHERE coalesce(has_any_column_privilege(tbl, 'SELECT, INSERT, UPDATE'), true)
       OR pg_has_role((SELECT relowner FROM pg_class WHERE oid = tbl), 'USAGE');
COMMENT ON VIEW tracked IS 'the tracked tables on which the current role has a privilege';
