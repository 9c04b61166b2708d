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

CREATE OR REPLACE FUNCTION range(
    prefix text = '', at_revision bigint = NULL, after_key text = NULL, max_rows bigint = NULL,
    max_bytes bigint = NULL, keys_only boolean = false, from_key text = NULL,
    to_key text = NULL, prefixes text[] = NULL, from_keys text[] = NULL, to_keys text[] = NULL)
    RETURNS SETOF entry
    AS 'MODULE_PATHNAME', 'etcdwatch_range' LANGUAGE C;
COMMENT ON FUNCTION range IS 'read keys in order, as of one revision';

CREATE TYPE page_row AS (
    key             text COLLATE "C",
    value           text,
    create_revision bigint,
    mod_revision    bigint,
    version         bigint,
    lease           bigint,
    revision        bigint,
    count           bigint,
    more            boolean
);
COMMENT ON TYPE page_row IS 'an entry, or the row that closes a page';

CREATE OR REPLACE FUNCTION page(
    prefix text = '', at_revision bigint = NULL, after_key text = NULL, max_rows bigint = NULL,
    max_bytes bigint = NULL, keys_only boolean = false, from_key text = NULL,
    to_key text = NULL, prefixes text[] = NULL, from_keys text[] = NULL, to_keys text[] = NULL,
    with_count boolean = true)
    RETURNS SETOF page_row
    AS 'MODULE_PATHNAME', 'etcdwatch_page' LANGUAGE C;
COMMENT ON FUNCTION page IS 'read keys as range() does, then a row with the revision and the count';

CREATE OR REPLACE FUNCTION oldest_revision(revision bigint = 0)
    RETURNS bigint
    AS 'MODULE_PATHNAME', 'etcdwatch_oldest_revision' LANGUAGE C;
COMMENT ON FUNCTION oldest_revision IS 'the first revision from this one on that can be read and watched';
