-- track, untrack, verify and resync.
\ir harness.psql

CREATE TABLE t (k int PRIMARY KEY, gone int, v text, w text, lease bigint);
ALTER TABLE t DROP gone;
INSERT INTO t VALUES (1, 'a', 'x'), (2, 'b', NULL);

BEGIN;
SELECT track('t');
ROLLBACK;
UPDATE t SET w = 'y' WHERE k = 1;
SELECT emits('', 'a track that rolls back leaves nothing');

SELECT is(track('t'), '/public/t/', 'the default prefix is /schema/table/');
SELECT emits('put /public/t/1={k: 1, v: a, w: y, lease: null}, put /public/t/2={k: 2, v: b, w: null, lease: null}',
             'track puts the existing rows in one revision');
SELECT is((tbl, prefix, columns, key_columns, lease_column)::text, '(t,/public/t/,"{k,v,w,lease}",{k},)',
          'tracked shows the defaults')
FROM tracked;

-- Calling track again

SELECT track('t');
SELECT emits('', 'the same call again emits nothing');
SELECT track('t', '/t/', '{v}');
SELECT emits('delete /public/t/1, delete /public/t/2, put /t/1={v: a}, put /t/2={v: b}',
             'a new prefix moves the keys in one revision');
UPDATE t SET w = 'z';
SELECT emits('', 'a change outside columns is no event');
SELECT is(track('t', lease_column => 'lease'), '/t/', 'NULL keeps the prefix');
SELECT track('t');
SELECT is((columns, key_columns, lease_column)::text, '({v},{k},lease)', 'and the other arguments') FROM tracked;
SELECT emits('', 'a lease column full of NULLs changes no key');

ALTER TABLE t ALTER v SET NOT NULL, ADD UNIQUE (v);
SELECT track('t', key_columns => '{v}', columns => '{k}');
SELECT emits('delete /t/1, delete /t/2, put /t/a={k: 1}, put /t/b={k: 2}', 'key_columns may name a unique key');
SELECT track('t', key_columns => '{k}', columns => '{}');
SELECT emits('put /t/1={}, put /t/2={}, delete /t/a, delete /t/b', 'columns may be empty');
SELECT track('t', columns => '{k,v}', lease_column => '');

-- Prefixes do not overlap

CREATE TABLE other (k int PRIMARY KEY, v text);
SELECT put('/live/key', ''), put('/dead/key', ''), try_lock('/lock/name', lease_grant('1 day'));
SELECT delete('/dead/key');
SELECT raises(format($$SELECT track('other', %L)$$, prefix), '55000', 'track refuses ' || description)
FROM (VALUES ('/t/', 'another table''s prefix'), ('/t/9', 'a prefix below it'), ('/t', 'a prefix above it'),
             ('/live/', 'a prefix with a put key'), ('/live/key', 'a prefix that is a put key'),
             ('/lock/', 'a prefix with a lock')) AS cases (prefix, description);
SELECT raises($$SELECT track('other', '/dead/')$$, 'ok', 'a deleted key is no obstacle');
SELECT raises($$SELECT put('/new/key', ''), track('other', '/new/')$$, '55000', 'the caller''s own put is one');
SELECT raises($$SELECT track('other', '/new/'), put('/new/key', '')$$, '55000', 'and its own track stops a put');
SELECT raises(statement, '55000', 'a tracked prefix refuses ' || statement)
FROM unnest(ARRAY[$$SELECT put('/t/1', '')$$, $$SELECT put('/t/new', '')$$, $$SELECT put('/t/', '')$$,
                  $$SELECT delete('/t/1')$$, $$SELECT put_if('/t/new', '', 0)$$, $$SELECT delete_if('/t/1', 1)$$,
                  $$SELECT delete_prefix('/t/')$$, $$SELECT delete_prefix('/t')$$,
                  $$SELECT get('/t/1', for_update => true)$$,
                  $$SELECT try_lock('/t/new', lease_grant('10'))$$]) statement;
SELECT raises($$SELECT put('/t', ''), put('/t0', '')$$, 'ok', 'keys beside it are free');

-- Moving a prefix

INSERT INTO other VALUES (1, 'a'), (2, 'changed'), (3, 'c');
CALL skip_events();
BEGIN;
SELECT untrack('t');
SELECT track('other', '/t/');
COMMIT;
SELECT emits('put /t/2={k: 2, v: changed}, put /t/3={k: 3, v: c}', 'moving a prefix emits only the difference');
UPDATE t SET v = 'ignored' WHERE k = 1;
SELECT emits('', 'the old table is no longer followed');

BEGIN;
CREATE TABLE replacement (LIKE other INCLUDING ALL);
INSERT INTO replacement SELECT * FROM other WHERE k < 3;
DROP TABLE other;
ALTER TABLE replacement RENAME TO other;
SELECT track('other', '/t/');
COMMIT;
SELECT emits('delete /t/3', 'so does replacing a table by its copy');

BEGIN;
SELECT untrack('other');
SELECT put('/t/1', 'plain');
COMMIT;
SELECT emits('put /t/1=plain, delete /t/2', 'a put can take over a key from a table');
BEGIN;
SELECT delete('/t/1');
SELECT track('other', '/t/');
COMMIT;
SELECT emits('put /t/1={k: 1, v: a}, put /t/2={k: 2, v: changed}', 'and a table from a put');

-- untrack

BEGIN;
UPDATE other SET v = 'before' WHERE k = 1;
SAVEPOINT untracking;
SELECT untrack('other');
ROLLBACK TO untracking;
UPDATE other SET v = 'after' WHERE k = 2;
COMMIT;
SELECT emits('put /t/1={k: 1, v: before}, put /t/2={k: 2, v: after}', 'an untrack that rolls back loses nothing');

BEGIN;
INSERT INTO other VALUES (9, 'never seen');
SELECT untrack('other');
COMMIT;
SELECT emits('delete /t/1, delete /t/2', 'untrack deletes the keys in one revision');
SELECT is(count(*), 3::bigint, 'and keeps the rows') FROM other;
SELECT is_empty('TABLE tracked', 'the table is no longer listed');
SELECT is_empty($$SELECT FROM pg_trigger WHERE tgrelid = 'other'::regclass$$, 'and has no trigger left');
SELECT raises($$SELECT untrack('other')$$, '55000');
SELECT raises($$SELECT resync('other')$$, '55000');

-- verify and resync.  No SQL command makes keys and rows differ, so edit the catalog.

CREATE TYPE mood AS ENUM ('calm', 'cross');
CREATE TABLE drifting (k mood PRIMARY KEY, v mood);
INSERT INTO drifting VALUES ('calm', 'cross'), ('cross', 'calm');
SELECT track('drifting', '/d/', '{v}');
CALL skip_events();
SELECT is(resync('drifting'), 0::bigint, 'resync finds nothing to do on a table that matches');
SELECT emits('', 'and emits nothing');

UPDATE pg_enum SET enumlabel = 'glad' WHERE enumlabel = 'cross';
SELECT is(array_agg(key ORDER BY key), '{/d/calm,/d/cross,/d/glad}',
          'verify finds a changed value, a key with no row and a row with no key')
FROM verify();
SELECT is(count(DISTINCT problem), 3::bigint, 'and tells them apart') FROM verify();
SELECT is(resync('drifting'), 3::bigint, 'resync gives the size of the difference');
SELECT emits('put /d/calm={v: glad}, delete /d/cross, put /d/glad={v: calm}', 'and emits it');

-- prefix_of

CREATE TABLE never_tracked (k int PRIMARY KEY);
ALTER TABLE drifting RENAME TO drifted;
SELECT is(prefix_of('drifted'), '/d/', 'prefix_of gives a table''s prefix, whatever its name is now');
SELECT raises($$SELECT prefix_of('never_tracked')$$, '55000');
SELECT raises('SELECT prefix_of(4294967295::oid)', '42P01');
SELECT raises('SELECT prefix_of(NULL)', '22004');

SELECT finish();
