/* Watching */

CREATE OR REPLACE FUNCTION watch(
    prefix text = NULL, after_revision bigint = NULL, timeout interval = '0',
    max_events bigint = 1000, max_bytes bigint = 4194304, exact boolean = false,
    with_prev boolean = false, split boolean = false, after_key text = NULL,
    from_key text = NULL, to_key text = NULL, prefixes text[] = NULL, from_keys text[] = NULL,
    to_keys text[] = NULL, start_revision bigint = NULL)
    RETURNS SETOF event
    AS 'MODULE_PATHNAME', 'etcdwatch_watch' LANGUAGE C;
COMMENT ON FUNCTION watch IS 'the next batch of events after a revision, then a progress row';

CREATE OR REPLACE FUNCTION wake_watcher(pid integer)
    RETURNS boolean
    AS 'MODULE_PATHNAME', 'etcdwatch_wake_watcher' LANGUAGE C;
COMMENT ON FUNCTION wake_watcher IS 'make a session''s running or next watch() return at once';

CREATE OR REPLACE FUNCTION list_watchers()
    RETURNS TABLE (pid integer, prefix text, after_revision bigint, since timestamptz)
    AS 'MODULE_PATHNAME', 'etcdwatch_list_watchers' LANGUAGE C;
COMMENT ON FUNCTION list_watchers IS 'internal: the rows of the watchers view';

CREATE OR REPLACE VIEW watchers AS SELECT * FROM list_watchers();
COMMENT ON VIEW watchers IS 'the calls that are now in watch()';
