-- page, lists of ranges, and watches that start at a revision.
\ir harness.psql

CREATE FUNCTION summary(rows page_row[]) RETURNS text
RETURN (SELECT string_agg(coalesce(key, format('(%s, %s)', count, more)), ' ') FROM unnest(rows));

SELECT revision() AS r0 \gset
SELECT is(story(e), '', 'a new database can be watched from its own revision')
FROM watch('', start_revision => :r0) e;
SELECT put(key, '1') FROM unnest('{/a/1, /a/2, /b/1, /c/1, /c/2, /d}'::text[]) key;
SELECT revision() AS r1 \gset
SELECT delete('/a/1'), put('/c/1', '2');
SELECT revision() AS r2 \gset

-- page

SELECT is(summary(array_agg(p)), '/a/2 /b/1 (5, t)', 'a page ends with the count of the whole range')
FROM page(max_rows => 2) p;
SELECT is(summary(array_agg(p)), '/c/1 /c/2 (3, t)', 'the next counts what is left')
FROM page(max_rows => 2, after_key => '/b/1') p;
SELECT is(summary(array_agg(p)), '/a/2 (5, t)', 'and going back counts anew') FROM page(max_rows => 1) p;
SELECT is(summary(array_agg(p)), '/a/1 (6, t)', 'as does another revision')
FROM page(max_bytes => 1, at_revision => :r1) p;
SELECT is(summary(array_agg(p)), '/c/1 /c/2 (2, f)', 'a page that is just full has no more')
FROM page('/c/', max_rows => 2) p;
SELECT is(summary(array_agg(p)), '/a/2 (, t)', 'the count can be left out')
FROM page(max_rows => 1, with_count => false) p;
SELECT is(revision, :r2::bigint, 'an empty page tells the current revision') FROM page('/none', :r1);
BEGIN;
SELECT put('/e', 'own'), delete('/d'), put('/f', 'own');
SELECT is(summary(array_agg(p)), '/a/2 (6, t)', 'own changes count') FROM page(max_rows => 1) p;
ROLLBACK;

-- Lists

SELECT is(listing(e), '/a/2=1, /c/1=2, /c/2=1', 'prefixes come in key order, and each key once')
FROM range(prefixes => '{/c/, /a/, /c/1}') e;
SELECT is(listing(e), '/a/2=1, /c/2=1, /d=1', 'ranges add to them, and a null is no end')
FROM range(prefixes => '{/a/}', from_keys => '{/c/2, /z}', to_keys => '{NULL, /b}') e;
SELECT is(summary(array_agg(p)), '/c/1 (3, t)', 'one cursor pages through all')
FROM page(prefixes => '{/a/, /c/, /d}', after_key => '/a/2', max_rows => 1) p;
SELECT is(summary(array_agg(p)), '/c/2 (2, t)', 'and the next page counts what is left of all')
FROM page(prefixes => '{/a/, /c/, /d}', after_key => '/c/1', max_rows => 1) p;
SELECT is(summary(array_agg(p)), '/c/1 (2, t)', 'another list is counted anew')
FROM page(prefixes => '{/c/1, /d}', max_rows => 1) p;
SELECT is(listing(e), '', 'an empty list has no keys') FROM range(prefixes => '{}') e;
SELECT is(story(e), 'put /a/1=1, put /a/2=1, put /c/1=1, put /c/2=1 | delete /a/1, put /c/1=2',
          'a watch of several prefixes has one order')
FROM watch(prefixes => '{/c/, /a/}', after_revision => :r0) e;
SELECT is(story(e), 'put /c/1=1, put /c/2=1 | delete /a/1, put /c/1=2', 'and resumes a split revision')
FROM watch(prefixes => '{/c/, /a/}', after_revision => :r1, after_key => '/a/2') e;
SELECT raises($$SELECT range(from_keys => '{a}')$$, '22023');
SELECT raises($$SELECT range(prefixes => '{NULL}')$$, '22004');
SELECT raises($$SELECT watch(prefixes => NULL, after_revision => 0)$$, '22004');
SELECT raises($$SELECT range(prefixes => array_fill('a'::text, '{100001}'))$$, '54000');

CREATE ROLE regress_lists;
SELECT grant_prefix('regress_lists', prefix, 'read') FROM unnest('{/a/, /c/}'::text[]) prefix;
SET ROLE regress_lists;
SELECT raises($$SELECT watch(prefixes => '{/a/, /c/}', after_revision => 0), range(prefixes => '{/a/, /c/}')$$,
              'ok', 'rights are needed for the listed ranges alone');
SELECT raises($$SELECT watch(prefixes => '{/a/, /b/, /c/}', after_revision => 0)$$, '42501');
SELECT raises($$SELECT range(prefixes => '{/a/, /b/, /c/}')$$, '42501');
SELECT ok(NOT wake_watcher(0), 'wake_watcher needs a session');
RESET ROLE;

SELECT count(put('/big/' || n, '')) FROM generate_series(1000, 2999) n;
SELECT is(story(e), 'put /big/1000=, put /big/2999=', 'a large revision is read range by range')
FROM watch(prefixes => '{/big/1000, /big/2999}', after_revision => :r2) e;
VACUUM;
SELECT is(count, 2000::bigint, 'the index alone gives the same count')
FROM page('/big/', max_rows => 1) WHERE key IS NULL;

-- Starting at a revision

SELECT is(story(e), 'delete /a/1', 'start_revision is inclusive') FROM watch('/a/', start_revision => :r2) e;
SELECT is(story(e), 'put /d=1', '1 is the beginning') FROM watch('/d', start_revision => 1) e;
SELECT is(listing(e), '', 'at which there is no key') FROM range('', 1) e;
SELECT raises($$SELECT watch('', start_revision => 3)$$, 'WL001');
SELECT is(oldest_revision(2), :r0::bigint, 'oldest_revision leads out of a jump');
SELECT raises($$SELECT watch('', 0, start_revision => 1)$$, '22023');

SELECT ok(wake_watcher(pg_backend_pid()), 'wake_watcher finds a session');
SET statement_timeout = '4s';
SELECT is(story(e), '', 'whose next watch does not wait') FROM watch('', revision(), '1h') e;
RESET statement_timeout;

SELECT * FROM finish();
