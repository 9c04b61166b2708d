-- Keys, values and bounds of any bytes.
\ir harness.psql

SELECT revision() AS r0 \gset
SELECT put_bytes(key, key || '\xff00'::bytea)
FROM unnest('{"\\x6100", "\\x61", "\\x610000", "\\x610001", "\\x6101", "\\x00", "\\xff", "\\xffff"}'::bytea[]) key;
SELECT revision() AS r1 \gset

\set sorted '''00 61 6100 610000 610001 6101 ff ffff'''
SELECT is(string_agg(encode(key, 'hex'), ' '), :sorted, 'keys sort by their bytes') FROM range_bytes();
SELECT is(string_agg(encode(key, 'hex'), ' '), :sorted, 'and so do the events of a revision')
FROM watch_bytes('', :r0);
SELECT is(value, '\x6100ff00', 'a value keeps every byte') FROM get_bytes('\x6100');
SELECT is(string_agg(encode(key, 'hex'), ' '), '6100 610000 610001', 'a prefix may end in zero')
FROM range_bytes('\x6100');
SELECT is(string_agg(encode(key, 'hex'), ' '), 'ff ffff', 'or in the highest byte') FROM range_bytes('\xff');
SELECT is(string_agg(encode(key, 'hex'), ' '), '610000', 'a page goes on after such a key')
FROM range_bytes(after_key => '\x6100', max_rows => 1);

-- One key space

SELECT put('/é', 'text');
SELECT is(value, 'text', 'text is found by its bytes') FROM get_bytes(convert_to('/é', 'UTF8'));
SELECT put_bytes('/b', 'a\\x41');
SELECT is(value, 'a\x41', 'and bytes that are text are found as text') FROM get('/b');

SELECT mod_revision AS seen FROM get_bytes('\x00') \gset
SELECT ok(NOT put_if_bytes('\x00', '', 0) AND put_if_bytes('\x00', '\x80', :seen), 'put_if_bytes compares');
SELECT results_eq(
    format($$SELECT prev_value, prev_create_revision, prev_mod_revision, prev_version, prev_lease
             FROM watch_bytes('\x00', %s, with_prev => true) WHERE type = 'put'$$, :r1),
    format($$VALUES ('\x00ff00'::bytea, %1$s::bigint, %1$s::bigint, 1::bigint, NULL::bigint)$$, :r1),
    'an event can carry the whole version before it');
SELECT ok(NOT delete_if_bytes('\x00', :seen) AND delete_bytes('\x00'), 'deletes take bytes');
SELECT is(delete_prefix_bytes('\x6100'), 3::bigint, 'and so does delete_prefix_bytes');

-- Text functions

SELECT put_bytes('/t/value', '\x610062'), put_bytes('/t/key\377', 'text');
SELECT revision() AS r2 \gset
SELECT throws_ok($$SELECT * FROM get('/t/value')$$, '22021',
                 format('key "/t/value" at revision %s holds bytes that are not text', :r2));
SELECT throws_ok($$SELECT * FROM range('/t/k')$$, '22021',
                 format('key "/t/key\xff" at revision %s holds bytes that are not text', :r2));
SELECT raises($$SELECT * FROM page('/t/')$$, '22021');
SELECT raises($$SELECT * FROM watch('/t/v', 0)$$, '22021');
SELECT raises($$SELECT put_bytes('/own', '\x00'), (SELECT value FROM get('/own' || left(random()::text, 0)))$$,
              '22021', 'own changes are checked too');
SELECT is(key, '/t/value', 'keys_only does not mind the value') FROM range('/t/v', keys_only => true);
SELECT put('/t/value', 'text');

CREATE FUNCTION is_text(value bytea) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM put_bytes('/probe', value);
    PERFORM FROM get('/probe');
    RAISE 'undo';
EXCEPTION WHEN raise_exception THEN RETURN true;
          WHEN character_not_in_repertoire THEN RETURN false;
END $$;
SELECT is(count(*) FILTER (WHERE is_text(overlay(repeat('a', 300)::bytea PLACING bytes FROM place))), expected::bigint,
          format('%s at each place of a long value', bytes))
FROM (VALUES ('\x00'::bytea, 0), ('\x80', 0), ('\x7f', 300), ('\xc3a9', 300)) AS cases (bytes, expected),
     generate_series(1, 300) AS place
GROUP BY bytes, expected;

SELECT string_agg(md5(i::text), '') AS large FROM generate_series(1, 3000) AS i \gset
SELECT put('/large/text', :'large'), put_bytes('/large/zero', :'large'::bytea || '\x00');
SELECT ok(value = :'large', 'a value that is stored out of line comes whole') FROM get('/large/text');
SELECT raises($$SELECT * FROM get('/large/zero')$$, '22021', '... and is checked to its end');
SELECT delete_prefix('/large/');
SELECT raises(format($$SELECT * FROM watch('/t/v', %s, with_prev => true)$$, :r2), '22021');
SELECT put_bytes('/large', repeat('x', 100000)::bytea || '\xfe'::bytea);
SELECT raises($$SELECT * FROM get('/large')$$, '22021', 'a compressed value is checked');

-- The keys of a lease

SELECT put_bytes('\x6cff00', '', lease_grant('1 hour', 1)), put('l', '', 1);
SELECT results_eq('SELECT lease_keys_bytes(1)', $$VALUES ('l'::bytea), ('\x6cff00')$$,
                  'lease_keys_bytes lists any keys, in order');
SELECT raises('SELECT lease_keys(1)', '22021', 'which lease_keys cannot');
SELECT lease_revoke(1);
SELECT raises('SELECT lease_keys_bytes(1)', 'WL003', 'it needs the lease');

SELECT count(put_bytes(('/one/' || at || '/' || bad)::bytea, set_byte(repeat('x', 21)::bytea, at, bad)))
FROM generate_series(0, 20) at, unnest('{0, 128, 255}'::int[]) bad;
SELECT is(count(*) FILTER (WHERE outcome(format('SELECT get(%L)', key)) = '22021'), 63::bigint,
          'one bad byte is found at any place')
FROM range('/one/', keys_only => true);

-- Bounds of any length

SELECT put(repeat('z', 2000), 'longest');
SELECT is(count(*), 1::bigint, 'a bound may be longer than any key')
FROM range('z', to_key => repeat('z', 100000));
SELECT is(count(*), 0::bigint, 'the key after the longest is a bound')
FROM range_bytes('z', from_key => repeat('z', 2000)::bytea || '\x00'::bytea);
SELECT is(count(*), 0::bigint, 'a key that is too long is not found') FROM get(repeat('z', 2001));
SELECT is(story(e), '', 'nor is one under a prefix that is') FROM watch(repeat('z', 5000), 0) e;

-- Against a sort of the same keys, in a transaction that is large.
SELECT setseed(0.13);
CREATE TABLE random_keys AS
    SELECT DISTINCT 'r'::bytea || (SELECT string_agg(set_byte('\x00', 0, (ARRAY[0, 1, 2, 255])[ceil(4 * random())]), '')
                                   FROM generate_series(0, n % 9)) AS key
    FROM generate_series(1, 4000) n;
SELECT count(put_bytes(key, key)) > 1000 AS large FROM random_keys \gset
SELECT ok(:'large', 'the sample is large');
SELECT results_eq($$SELECT key, value FROM range_bytes('r')$$,
                  'SELECT key, key FROM random_keys ORDER BY 1', 'random keys arrive whole and in order');

SELECT * FROM finish();
