/* Monitoring */

CREATE OR REPLACE FUNCTION read_status(
    OUT revision bigint, OUT compacted_revision bigint, OUT history_bytes bigint,
    OUT watchers bigint, OUT leases bigint, OUT overdue_leases bigint,
    OUT worker_pid integer, OUT worker_seen_at timestamptz,
    OUT last_error text, OUT last_error_at timestamptz,
    OUT events_scanned bigint, OUT events_delivered bigint, OUT events_from_memory bigint)
    RETURNS SETOF record
    AS 'MODULE_PATHNAME', 'etcdwatch_read_status' LANGUAGE C ROWS 1;
COMMENT ON FUNCTION read_status IS 'internal: the row of the status view';

CREATE OR REPLACE VIEW status AS SELECT * FROM read_status();
COMMENT ON VIEW status IS 'one row of figures to monitor';
