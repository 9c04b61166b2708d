--
-- The main job: track a table, load it at one revision, watch it, compact it.
--
-- Revisions come from the clock, so they are kept in variables and never shown.
--
SET search_path = public, etcdwatch;

CREATE TABLE flags (name text PRIMARY KEY, enabled boolean);
INSERT INTO flags VALUES ('beta', false), ('dark', true), ('eco', true);
SELECT track('flags');
TABLE tracked;

-- Load in pages.  A write between the pages does not show in them.
SELECT revision() AS loaded \gset
SELECT key, value FROM range('/public/flags/', :loaded, max_rows => 2);
UPDATE flags SET enabled = false WHERE name = 'eco';
SELECT key, value FROM range('/public/flags/', :loaded, '/public/flags/dark', 2);
SELECT key, value FROM range('/public/flags/', :loaded, '/public/flags/eco', 2);

-- It comes as an event instead, followed by the next transaction's.
BEGIN;
DELETE FROM flags WHERE name = 'beta';
INSERT INTO flags VALUES ('fast', false);
UPDATE flags SET enabled = true WHERE name = 'fast';
COMMIT;
SELECT dense_rank() OVER (ORDER BY revision) AS nth, type, key, value, prev_value, version, more
FROM watch('/public/flags/', :loaded, with_prev => true);

-- After a compaction, the old cursor is refused and the client loads again.
SELECT compact(revision());
DO $$
DECLARE
    message text;
    detail text;
    hint text;
BEGIN
    PERFORM watch('/public/flags/', 0);
EXCEPTION WHEN SQLSTATE 'WL001' THEN
    GET STACKED DIAGNOSTICS message = MESSAGE_TEXT, detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
    RAISE NOTICE '%', message USING DETAIL = replace(detail, compacted_revision()::text, 'N'), HINT = hint;
END $$;
SELECT key, value FROM range('/public/flags/');

-- Keys need no table.
SELECT put('/config/mode', 'slow');
SELECT put_if('/config/mode', 'fast', mod_revision) FROM get('/config/mode');
SELECT put_if('/config/mode', 'lost', 0);
SELECT key, value, version FROM get('/config/mode');

-- What a caller can get wrong.
SELECT put('/public/flags/new', 'value');
SELECT put('', 'value');
SELECT put(repeat('k', 2001), 'value');
SELECT put('/config/mode', NULL);
SELECT get('/config/mode', -1);
SELECT get('/config/mode', 0, for_update => true);
SELECT watch('/config/', revision(), max_events => 0);

-- A prepared transaction would commit without its events.
BEGIN;
UPDATE flags SET enabled = NOT enabled;
PREPARE TRANSACTION 'changes a row';
\echo :SQLSTATE
BEGIN;
SELECT put('/config/mode', 'prepared');
PREPARE TRANSACTION 'changes a key';
\echo :SQLSTATE
BEGIN;
TRUNCATE flags;
PREPARE TRANSACTION 'empties the table';
\echo :SQLSTATE

-- What a role without rights is told.
CREATE ROLE regress_watch_stranger;
SET ROLE regress_watch_stranger;
SELECT range('/public/flags/');
SELECT get('/config/mode');
SELECT put('/config/mode', 'mine');
SELECT untrack('flags');
SELECT compact(0);
RESET ROLE;
DROP ROLE regress_watch_stranger;
