/* The forms for bytes.  They have names of their own, as overloads would capture calls. */

CREATE TYPE entry_bytes AS (
    key             bytea,
    value           bytea,
    create_revision bigint,
    mod_revision    bigint,
    version         bigint,
    lease           bigint
);
COMMENT ON TYPE entry_bytes IS 'an entry of any bytes';

CREATE TYPE page_row_bytes AS (
    key             bytea,
    value           bytea,
    create_revision bigint,
    mod_revision    bigint,
    version         bigint,
    lease           bigint,
    revision        bigint,
    count           bigint,
    more            boolean
);
COMMENT ON TYPE page_row_bytes IS 'a page_row of any bytes';

CREATE TYPE event_bytes AS (
    revision             bigint,
    type                 text,
    key                  bytea,
    value                bytea,
    prev_value           bytea,
    create_revision      bigint,
    version              bigint,
    lease                bigint,
    more                 boolean,
    prev_create_revision bigint,
    prev_mod_revision    bigint,
    prev_version         bigint,
    prev_lease           bigint
);
COMMENT ON TYPE event_bytes IS 'an event of any bytes, with the whole version before it';

CREATE OR REPLACE FUNCTION get_bytes(
    key bytea, at_revision bigint = NULL, for_update boolean = false)
    RETURNS SETOF entry_bytes
    AS 'MODULE_PATHNAME', 'etcdwatch_get_bytes' LANGUAGE C ROWS 1;
COMMENT ON FUNCTION get_bytes IS 'get() for any bytes';

CREATE OR REPLACE FUNCTION range_bytes(
    prefix bytea = '', at_revision bigint = NULL, after_key bytea = NULL,
    max_rows bigint = NULL, max_bytes bigint = NULL, keys_only boolean = false,
    from_key bytea = NULL, to_key bytea = NULL, prefixes bytea[] = NULL,
    from_keys bytea[] = NULL, to_keys bytea[] = NULL)
    RETURNS SETOF entry_bytes
    AS 'MODULE_PATHNAME', 'etcdwatch_range_bytes' LANGUAGE C;
COMMENT ON FUNCTION range_bytes IS 'range() for any bytes';

CREATE OR REPLACE FUNCTION page_bytes(
    prefix bytea = '', at_revision bigint = NULL, after_key bytea = NULL,
    max_rows bigint = NULL, max_bytes bigint = NULL, keys_only boolean = false,
    from_key bytea = NULL, to_key bytea = NULL, prefixes bytea[] = NULL,
    from_keys bytea[] = NULL, to_keys bytea[] = NULL, with_count boolean = true)
    RETURNS SETOF page_row_bytes
    AS 'MODULE_PATHNAME', 'etcdwatch_page_bytes' LANGUAGE C;
COMMENT ON FUNCTION page_bytes IS 'page() for any bytes';

CREATE OR REPLACE FUNCTION watch_bytes(
    prefix bytea = NULL, after_revision bigint = NULL, timeout interval = '0',
    max_events bigint = 1000, max_bytes bigint = 4194304, exact boolean = false,
    with_prev boolean = false, split boolean = false, after_key bytea = NULL,
    from_key bytea = NULL, to_key bytea = NULL, prefixes bytea[] = NULL,
    from_keys bytea[] = NULL, to_keys bytea[] = NULL, start_revision bigint = NULL)
    RETURNS SETOF event_bytes
    AS 'MODULE_PATHNAME', 'etcdwatch_watch_bytes' LANGUAGE C;
COMMENT ON FUNCTION watch_bytes IS 'watch() for any bytes';

CREATE OR REPLACE FUNCTION put_bytes(key bytea, value bytea, lease bigint = NULL)
    RETURNS void
    AS 'MODULE_PATHNAME', 'etcdwatch_put' LANGUAGE C;
COMMENT ON FUNCTION put_bytes IS 'put() for any bytes';

CREATE OR REPLACE FUNCTION put_if_bytes(
    key bytea, value bytea, mod_revision bigint, lease bigint = NULL)
    RETURNS boolean
    AS 'MODULE_PATHNAME', 'etcdwatch_put_if' LANGUAGE C;
COMMENT ON FUNCTION put_if_bytes IS 'put_if() for any bytes';

CREATE OR REPLACE FUNCTION delete_bytes(key bytea)
    RETURNS boolean
    AS 'MODULE_PATHNAME', 'etcdwatch_delete' LANGUAGE C;
COMMENT ON FUNCTION delete_bytes IS 'delete() for any bytes';

CREATE OR REPLACE FUNCTION delete_if_bytes(key bytea, mod_revision bigint)
    RETURNS boolean
    AS 'MODULE_PATHNAME', 'etcdwatch_delete_if' LANGUAGE C;
COMMENT ON FUNCTION delete_if_bytes IS 'delete_if() for any bytes';

CREATE OR REPLACE FUNCTION delete_prefix_bytes(prefix bytea)
    RETURNS bigint
    AS 'MODULE_PATHNAME', 'etcdwatch_delete_prefix' LANGUAGE C;
COMMENT ON FUNCTION delete_prefix_bytes IS 'delete_prefix() for any bytes';
