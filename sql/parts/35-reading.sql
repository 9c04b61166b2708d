/* Reading */

CREATE OR REPLACE FUNCTION revision() RETURNS bigint
    AS 'MODULE_PATHNAME', 'etcdwatch_revision' LANGUAGE C;
COMMENT ON FUNCTION revision IS 'the current revision';

CREATE OR REPLACE FUNCTION revision_time(revision bigint) RETURNS timestamptz
    AS 'MODULE_PATHNAME', 'etcdwatch_revision_time' LANGUAGE C;
COMMENT ON FUNCTION revision_time IS 'the time of the newest commit at or below a revision';

CREATE OR REPLACE FUNCTION get(key text, at_revision bigint = NULL, for_update boolean = false)
    RETURNS SETOF entry
    AS 'MODULE_PATHNAME', 'etcdwatch_get' LANGUAGE C ROWS 1;
COMMENT ON FUNCTION get IS 'read one key';

CREATE OR REPLACE FUNCTION range(prefix text = '', at_revision bigint = NULL, after_key text = NULL,
                      max_rows bigint = NULL, max_bytes bigint = NULL,
                      keys_only boolean = false, from_key text = NULL, to_key text = NULL)
    RETURNS SETOF entry
    AS 'MODULE_PATHNAME', 'etcdwatch_range' LANGUAGE C;
COMMENT ON FUNCTION range IS 'read keys in order, as of one revision';
