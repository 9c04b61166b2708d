/* Named consumers */

CREATE OR REPLACE FUNCTION consumer_create(name text, prefixes text[],
                                           after_revision bigint = NULL) RETURNS bigint
    AS 'MODULE_PATHNAME', 'etcdwatch_consumer_create' LANGUAGE C;
COMMENT ON FUNCTION consumer_create IS 'make a lasting cursor, and return the revision after which it starts';

CREATE OR REPLACE FUNCTION consumer_next(name text, timeout interval = '0',
                                         max_events bigint = 1000, max_bytes bigint = 4194304,
                                         with_prev boolean = false,
                                         after_revision bigint = NULL, after_key text = NULL)
    RETURNS SETOF event
    AS 'MODULE_PATHNAME', 'etcdwatch_consumer_next' LANGUAGE C;
COMMENT ON FUNCTION consumer_next IS 'lock a consumer, and give its next batch of events, then a progress row';

CREATE OR REPLACE FUNCTION consumer_next_bytes(name text, timeout interval = '0',
                                               max_events bigint = 1000, max_bytes bigint = 4194304,
                                               with_prev boolean = false,
                                               after_revision bigint = NULL, after_key bytea = NULL)
    RETURNS SETOF event_bytes
    AS 'MODULE_PATHNAME', 'etcdwatch_consumer_next_bytes' LANGUAGE C;
COMMENT ON FUNCTION consumer_next_bytes IS 'consumer_next() for any bytes';

CREATE OR REPLACE FUNCTION consumer_ack(name text, revision bigint, after_key text = NULL)
    RETURNS void
    AS 'MODULE_PATHNAME', 'etcdwatch_consumer_ack' LANGUAGE C;
COMMENT ON FUNCTION consumer_ack IS 'move a consumer forward, to a progress row';

CREATE OR REPLACE FUNCTION consumer_ack_bytes(name text, revision bigint, after_key bytea = NULL)
    RETURNS void
    AS 'MODULE_PATHNAME', 'etcdwatch_consumer_ack' LANGUAGE C;
COMMENT ON FUNCTION consumer_ack_bytes IS 'consumer_ack() for any bytes';

CREATE OR REPLACE FUNCTION consumer_drop(name text) RETURNS void
    AS 'MODULE_PATHNAME', 'etcdwatch_consumer_drop' LANGUAGE C;
COMMENT ON FUNCTION consumer_drop IS 'remove a consumer, and its hold on history';

CREATE OR REPLACE FUNCTION list_consumers()
    RETURNS TABLE (name text, owner regrole, prefixes text[], revision bigint,
                   acked_at timestamptz, lag interval, lost boolean, after_key text)
    AS 'MODULE_PATHNAME', 'etcdwatch_list_consumers' LANGUAGE C ROWS 10;
COMMENT ON FUNCTION list_consumers IS 'internal: the rows of the consumers view';

CREATE OR REPLACE VIEW consumers AS SELECT * FROM list_consumers();
COMMENT ON VIEW consumers IS 'the consumers of the current role''s roles; all, for pg_monitor';
