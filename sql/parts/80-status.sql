/* Monitoring */

CREATE OR REPLACE FUNCTION read_status(
    OUT revision bigint, OUT compacted_revision bigint, OUT history_bytes bigint,
    OUT watchers bigint, OUT leases bigint, OUT overdue_leases bigint,
    OUT worker_pid integer, OUT worker_seen_at timestamptz,
    OUT last_error text, OUT last_error_at timestamptz,
    OUT events_scanned bigint, OUT events_delivered bigint, OUT events_from_memory bigint,
    OUT history_age interval, OUT commit_stalled_for interval, OUT compacted_by text,
    OUT commits bigint, OUT expiries bigint, OUT wl001_errors bigint)
    RETURNS SETOF record
    AS 'MODULE_PATHNAME', 'etcdwatch_read_status' LANGUAGE C ROWS 1;
COMMENT ON FUNCTION read_status IS 'internal: the row of the status view';

CREATE OR REPLACE VIEW status AS SELECT * FROM read_status();
COMMENT ON VIEW status IS 'one row of figures to monitor';

CREATE OR REPLACE FUNCTION history_sizes(prefix text = '')
    RETURNS TABLE (prefix text, keys bigint, current_bytes bigint,
                   old_versions bigint, history_bytes bigint)
    AS 'MODULE_PATHNAME', 'etcdwatch_history_sizes' LANGUAGE C ROWS 100;
COMMENT ON FUNCTION history_sizes IS 'what each table, and each next part of other keys, takes of history';
