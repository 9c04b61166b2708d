-- get and range.
\ir harness.psql

SELECT revision() AS empty \gset
SELECT put(key, 'old') FROM unnest('{/a,/b,/b/1,/b/2,/b0,/c}'::text[]) key;
SELECT revision() AS first \gset
SELECT put('/b/1', 'new'), delete('/b/2'), put('/b/3', 'new');
SELECT revision() AS second \gset

-- get

SELECT is(listing(e), '/b=old', 'get gives the one key, not those below it') FROM get('/b') e;
SELECT is(listing(e), '', 'get gives no row for an unknown key') FROM get('/b/') e;
SELECT is(listing(e), '', 'get gives no row for a deleted key') FROM get('/b/2') e;
SELECT is(e, ('/b/1', 'old', :first, :first, 1, NULL)::entry, 'get reads an entry as it was')
FROM get('/b/1', :first) e;
SELECT is(listing(e), '/b/2=old', 'get reads a key since deleted') FROM get('/b/2', :first) e;
SELECT is(listing(e), '', 'get does not see a key created later') FROM get('/b/3', :first) e;

-- The bounds of range

SELECT is(listing(e), '/a=old, /b=old, /b/1=new, /b/3=new, /b0=old, /c=old',
          'range gives all keys, in order')
FROM range() e;
SELECT is(listing(e), '/b/1=new, /b/3=new', 'a prefix leaves out its neighbours') FROM range('/b/') e;
SELECT is(listing(e), '/b/1=old, /b/2=old', 'range reads the past') FROM range('/b/', :first) e;
SELECT is(listing(e), '', 'nothing existed before the first put') FROM range('', :empty) e;
SELECT is(listing(e), '', 'nor at revision 0') FROM range('', 0) e;

SELECT is((SELECT listing(e) FROM range(prefix, NULL, after_key, keys_only => true,
                                        from_key => from_key, to_key => to_key) e),
          expected, description)
FROM (VALUES
    ('/b', NULL, NULL, NULL, '/b, /b/1, /b/3, /b0', 'a prefix includes the key that equals it'),
    ('/b', '/b/1', NULL, NULL, '/b/3, /b0', 'after_key is exclusive'),
    ('/b', '/b/2', NULL, NULL, '/b/3, /b0', 'after_key need not exist'),
    ('/b/', '/a', NULL, NULL, '/b/1, /b/3', 'an after_key below the prefix widens nothing'),
    ('/b/', '/c', NULL, NULL, '', 'an after_key above the prefix gives nothing'),
    ('/b/', '', NULL, NULL, '/b/1, /b/3', 'an empty after_key starts at the beginning'),
    ('', NULL, '/b/3', NULL, '/b/3, /b0, /c', 'from_key is inclusive'),
    ('', NULL, NULL, '/b/1', '/a, /b', 'to_key is exclusive'),
    ('', '/b', '/b', '/c', '/b/1, /b/3, /b0', 'after_key wins over an equal from_key'),
    ('', '/a', '/b/3', '/c', '/b/3, /b0', 'from_key wins over a lower after_key'),
    ('/b/', NULL, '/a', '/z', '/b/1, /b/3', 'wide bounds do not widen the prefix'),
    ('', NULL, '/c', '/a', '', 'crossed bounds give nothing'),
    ('/_', NULL, NULL, NULL, '', 'a prefix is no pattern: _'),
    ('/%', NULL, NULL, NULL, '', 'a prefix is no pattern: %')
) AS cases (prefix, after_key, from_key, to_key, expected, description);

SELECT put(key, '') FROM unnest(ARRAY[U&'\+10FFFF', U&'\+10FFFF\+10FFFF', U&'ÿa', U&'\0100']) key;
SELECT is(count(*), 2::bigint, 'a prefix may end in the last character of Unicode')
FROM range(U&'\+10FFFF');
SELECT is(listing(e), 'ÿa=', 'a prefix may end in the last byte of a character') FROM range('ÿ') e;

-- Limits

SELECT is(listing(e), '/a=old, /b=old', 'max_rows ends a page') FROM range(max_rows => 2) e;
SELECT is(listing(e), '/b/3=new', 'deleted keys do not count towards max_rows')
FROM range('/b/', after_key => '/b/1', max_rows => 1) e;
SELECT is(listing(e), '/a=old', 'a page holds one row even if that is past max_bytes')
FROM range(max_bytes => 1) e;
SELECT is(e, ('/b/1', NULL, :first, :second, 2, NULL)::entry, 'keys_only leaves out only the value')
FROM range('/b/1', keys_only => true) e;

SELECT count(put('/big/' || n, repeat('x', 1000))) FROM generate_series(1, 20) n;
SELECT ok(count(*) BETWEEN 4 AND 5, 'max_bytes ends a page') FROM range('/big/', max_bytes => 4500);
SELECT is(count(*), 20::bigint, 'values that keys_only leaves out do not count towards max_bytes')
FROM range('/big/', max_bytes => 4500, keys_only => true);

-- Paging while the keys change

SELECT count(put('/page/' || n, 'before')) FROM generate_series(100, 299) n;
CREATE TABLE expected AS SELECT * FROM range('/page/');
CREATE TABLE loaded OF entry;
DO $$
DECLARE
    at_revision bigint := revision();
BEGIN
    FOR n IN 100..299 LOOP
        INSERT INTO loaded SELECT * FROM range('/page/', at_revision, (SELECT max(key) FROM loaded), 7);
        EXIT WHEN NOT FOUND;
        PERFORM delete('/page/' || 399 - n), put('/page/' || n + 100, 'during'),
                put('/page/' || n + 50 || 'x', 'during');
        COMMIT;
    END LOOP;
END $$;
SELECT bag_eq('TABLE loaded', 'TABLE expected', 'pages at one revision ignore the writes between them');

SELECT put('/hot/a', ''), put('/hot/c', '');
SET synchronous_commit = off;
DO $$
BEGIN
    FOR n IN 1..600 LOOP
        PERFORM put('/hot/b', n::text);
        COMMIT;
    END LOOP;
END $$;
SELECT is(listing(e), '/hot/a=, /hot/b=600, /hot/c=', 'range steps over hundreds of old versions')
FROM range('/hot/') e;
SELECT is(count(*), 600::bigint, 'and finds each of them at its own revision')
FROM catch_up('/hot/b', :second) w, range('/hot/', w.revision) r, get('/hot/b', w.revision) g
WHERE w.type = 'put' AND r = g AND r.value = w.value;

-- One's own changes

CREATE TABLE t (k int PRIMARY KEY, v text);
INSERT INTO t VALUES (1, 'a'), (2, 'a');
SELECT track('t', '/t/');

BEGIN;
SELECT put('/b/0', 'mine'), put('/b/1', 'mine'), delete('/b/3'), put('/b/4', 'mine');
UPDATE t SET k = 3 WHERE k = 1;
SELECT is(listing(e), '/b/0=mine, /b/1=mine, /b/4=mine', 'range sees the caller''s own puts')
FROM range('/b/') e;
SELECT is(listing(e), '/t/2={k: 2, v: a}, /t/3={k: 3, v: a}', 'and its own rows') FROM range('/t/') e;
SELECT is(listing(e), '/b/1=mine', 'bounds and limits apply to them')
FROM range('/b/', after_key => '/b/0', max_rows => 1) e;
SELECT is((value, mod_revision), ('mine'::text, NULL::bigint), 'they have no mod_revision yet')
FROM get('/b/1');
SELECT is(listing(e), '', 'get sees the caller''s own delete') FROM get('/t/1') e;
SELECT is(listing(e), '/b/1=new, /b/3=new', 'with at_revision only what is committed shows')
FROM range('/b/', revision()) e;
SAVEPOINT later;
SELECT put('/b/1', 'undone');
SELECT is(listing(e), '/b/1=undone', 'a later change replaces one that was read') FROM get('/b/1') e;
ROLLBACK TO later;
SELECT is(listing(e), '/b/1=mine', 'a rolled-back savepoint no longer shows') FROM get('/b/1') e;
CALL skip_events();
COMMIT;
SELECT emits('put /b/0=mine, put /b/1=mine, delete /b/3, put /b/4=mine, '
             'delete /t/1, put /t/3={k: 3, v: a}', 'reading one''s changes does not use them up');

-- Deleted keys, whose rows are not fetched once VACUUM has seen them

SELECT count(put('/gone/' || i, '')) FROM generate_series(1000, 3999) AS i;
SELECT revision() AS full \gset
SELECT count(delete(key)) FROM range('/gone/1', max_rows => 10);
SELECT revision() AS after_small \gset
SELECT count(delete(key)) FROM range('/gone/', from_key => '/gone/2500');
SELECT revision() AS after_large \gset
SELECT put('/gone/1000', 'back'), put('/gone/3999', 'back');

CREATE FUNCTION keys_at(revisions bigint[]) RETURNS bigint[]
RETURN ARRAY(SELECT (SELECT count(*) FROM range('/gone/', at)) FROM unnest(revisions) AS at);
\set revisions 'ARRAY[' :full ', ' :after_small ', ' :after_large ' - 1, ' :after_large ', NULL]'

SELECT is(keys_at(:revisions), '{3000,2990,2990,1490,1492}', 'a delete counts from its revision on');
CHECKPOINT;
VACUUM stored_history;
SELECT is(keys_at(:revisions), '{3000,2990,2990,1490,1492}', '... also after VACUUM');
REINDEX TABLE stored_history;
SELECT is(keys_at(:revisions), '{3000,2990,2990,1490,1492}', '... and by an index built anew');
CALL skip_events();

-- Other ways to call

BEGIN READ ONLY;
SELECT listing(e) AS read_only FROM range('/b/', revision(), max_rows => 1) e, watch('/none', 0) \gset
COMMIT;
SELECT is(:'read_only'::text, '/b/0=mine', 'a read-only transaction may read and watch');

BEGIN;
DECLARE pages SCROLL CURSOR FOR SELECT key FROM range('/b/');
FETCH pages \gset first_
SELECT delete_prefix('/b/');
FETCH LAST FROM pages \gset last_
COMMIT;
SELECT is(:'first_key' || ' ' || :'last_key', '/b/0 /b/4', 'a cursor keeps the result that it began');

SELECT is(count(*), 3::bigint, 'get can be called in a select list')
FROM (SELECT get(key) FROM unnest('{/a,/b,/none,/c}'::text[]) key) AS found;

SELECT set_config(name, 'on', false) FROM pg_settings
WHERE name IN ('force_parallel_mode', 'debug_parallel_query');
SELECT listing(e) AS parallel FROM get('/a', revision()) e \gset
SELECT is(:'parallel'::text, '/a=old', 'reads work where the planner prefers parallel plans');

SELECT finish();
