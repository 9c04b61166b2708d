-- batch, txn and batch_bytes, as one session sees them.
\ir harness.psql

-- Each answer as its error code, or as its revision counted from "base".
CREATE FUNCTION ranks(results jsonb, base bigint) RETURNS text
RETURN (SELECT string_agg(coalesce(r #>> '{error,code}', ((r ->> 'revision')::bigint - base)::text), ' ' ORDER BY n)
        FROM jsonb_array_elements(results) WITH ORDINALITY AS answer (r, n));

CREATE FUNCTION pairs(entries jsonb) RETURNS text
RETURN (SELECT coalesce(string_agg(concat_ws('=', e ->> 'key', e ->> 'value'), ' ' ORDER BY n), '')
        FROM jsonb_array_elements(entries) WITH ORDINALITY AS entry (e, n));

SELECT is(last_commit_revision(), NULL, 'a session begins without a commit');
SELECT put('/a', '0');
SELECT revision() AS base \gset
SELECT is(last_commit_revision(), :base::bigint, 'and then knows the revision of its last');
CALL skip_events();

-- One after another

CALL batch('[{"get": "/a"}, {"put": "/a", "value": "1"}, {"put": "/b", "value": "1"}, {"get": "/", "prefix": true},
             {"put": "/a", "value": "2", "prev_kv": true}, {"delete": "/none"}, {"delete": "/b", "prev_kv": true},
             {"put": "/b", "value": "3"}, {"put": "/b", "ignore_value": true, "prev_kv": true}]') \gset
SELECT is(ranks(:'results', :base), '0 1 2 2 3 3 4 5 6', 'each change has its own revision');
SELECT emits('put /a=1 | put /b=1 | put /a=2 | delete /b | put /b=3 | put /b=3', 'and its own events');
SELECT is(last_commit_revision(), :base + 6, 'the last commit is the last of them');
SELECT is(pairs(:'results'::jsonb #> '{0,entries}') || ', ' || pairs(:'results'::jsonb #> '{3,entries}'),
          '/a=0, /a=1 /b=1', 'a get sees the requests before it, and none after');
SELECT is(:'results'::jsonb #> '{8,prev_kv}',
          jsonb_build_object('key', '/b', 'value', '3', 'version', 1,
                             'create_revision', :base + 5, 'mod_revision', :base + 5),
          'prev_kv is the whole version, also one of the same batch');
SELECT results_eq(
    format($$SELECT prev_value, create_revision - %1$s, version FROM watch('/b', %1$s, with_prev => true)
             WHERE type = 'put'$$, :base),
    $$VALUES (NULL, 2::bigint, 1::bigint), (NULL, 5, 1), ('3', 5, 2)$$, 'versions of one key are chained');
SELECT results_eq($$SELECT create_revision, mod_revision, version FROM get('/b')$$,
                  format('VALUES (%s, %s, 2::bigint)', :base + 5, :base + 6), 'in history too');
SELECT put('/b', '4');
SELECT is((create_revision - :base, version), (5::bigint, 3::bigint), 'and for the next writer') FROM get('/b');

-- Failures

CREATE TABLE t (k text PRIMARY KEY);
INSERT INTO t VALUES ('row');
SELECT track('t', '/t/'), lease_grant('1 hour', 7), try_lock('/lock', 7);
SELECT revision() AS base \gset
CALL skip_events();

CALL batch(format('[{"put": "/t/x", "value": ""}, {"delete": "/", "prefix": true}, {"put": "/lock", "value": ""},
    {"put": "/c", "value": "", "lease": 8}, {"put": "/c", "ignore_value": true}, {"put": "", "value": ""},
    {"put": "%s", "value": ""}, {"put": "/c", "valeu": ""}, {"get": "/a", "at_revision": 2},
    {"get": "/a", "at_revision": 9000000000000000}, {"put": "/d", "value": "ok", "lease": "7"},
    {"then": [{"put": "/e", "value": ""}, {"get": "/a", "at_revision": 2}]}, 5]', repeat('k', 2001))::jsonb) \gset
SELECT is(ranks(:'results', :base), '55000 55000 55000 WL003 P0002 22023 54000 22023 WL001 WL002 1 WL001 22023',
          'each request fails by itself');
SELECT emits('put /d=ok', 'and leaves nothing');
SELECT is(track('t', '/c'), '/c', 'not even the row by which it locked its key');
SELECT track('t', '/t/');

CALL batch('[{"then": [{"put": "/x", "value": ""}, {"put": "/x", "value": ""}]},
             {"else": [{"put": "/x", "value": ""}, {"then": [{"delete": "/x", "prefix": true}]}]},
             {"then": [{"then": [{"put": "/x", "value": ""}]}, {"else": [{"put": "/x", "value": ""}]}]},
             {"then": [{"else": [{"put": "/x", "value": ""}], "then": [{"delete": "/x"}]}, {"delete": "/x0"}, {"delete": "/x0"}]}]') \gset
SELECT is(ranks(:'results', revision()), '21000 21000 21000 0', 'a key is written once on any path');

SELECT raises($$CALL batch('[{"put": "/x", "value": ""}]')$$, '25001');
SELECT raises($$CALL batch('[{"if": [{"key": "/a", "version": 1}], "then": [{"get": "/a"}]}]')$$, 'ok',
              'a batch that only reads runs anywhere');
CALL batch('[{"delete": "/t/z", "to_key": "/t/a"}]') \gset
SELECT is(:'results'::jsonb #>> '{0,deleted}', '0', 'a range that ends below its key is empty, wherever it lies');
SELECT raises($$CALL batch('{}')$$, '22023');
SELECT raises($$CALL batch(NULL)$$, '22004');
SELECT raises(format('CALL batch(%L)', to_jsonb(array_fill('{}'::jsonb, '{1001}'))), '54000');
SELECT raises(format('CALL txn(%L)', repeat('{"then": [', 129) || repeat(']}', 129)), '54000');
SELECT raises(format($$CALL txn('{"then": %s}')$$, to_jsonb(array_fill('{}'::jsonb, '{10001}'))), '54000');
SELECT raises($$CALL txn('{"if": [{"key": "/a", "mod_revison": 1}]}')$$, '22023');
SELECT raises($$CALL txn('{"if": [{"key": "/a", "version": 1.5}]}')$$, '22P02');

-- Compares

CALL batch('[{"put": "/p/1", "value": "b", "lease": 7}, {"put": "/p/2", "value": "a"}, {"put": "/p/3", "value": "c"},
             {"put": "/p/2", "value": "a"}]') \gset
CREATE TABLE compares (n serial, compare jsonb, holds boolean);
INSERT INTO compares (compare, holds) VALUES
    ('{"key": "/p/1", "value": "b"}', true), ('{"key": "/p/1", "value": "a", "op": ">"}', true),
    ('{"key": "/p/1", "lease": 7}', true), ('{"key": "/p/2", "version": 2, "op": "<"}', false),
    ('{"key": "/none", "mod_revision": 0}', true), ('{"key": "/none", "value": "x", "op": "!="}', false),
    ('{"key": "/p/", "prefix": true, "version": 1}', false), ('{"key": "/p/", "to_key": "/p/2", "version": 1}', true),
    ('{"key": "/q/", "prefix": true, "create_revision": 0}', true), ('{"key": "/t/row", "version": 1}', true),
    ('{"key": "/t/none", "version": 0, "op": "!="}', false), ('{"key": "/lock", "lease": 7}', true);
SELECT jsonb_agg(jsonb_build_object('if', ARRAY[compare]) ORDER BY n) AS reading,
       jsonb_agg(jsonb_build_object('if', ARRAY[compare], 'then', '[{"delete": "/none"}]'::jsonb) ORDER BY n) AS writing,
       jsonb_agg(holds ORDER BY n) AS expected
FROM compares \gset
CALL batch(:'reading') \gset
SELECT is(jsonb_path_query_array(:'results', '$[*].succeeded'), :'expected', 'compares hold as in etcd');
CALL batch(:'writing') \gset
SELECT is(jsonb_path_query_array(:'results', '$[*].succeeded'), :'expected', 'and the same under locks');

CALL skip_events();
SELECT jsonb_agg(format('{"if": [{"key": "/q/", "prefix": true, "version": 0}], "then": [{"put": "/q/%s", "value": ""}]}', n)::jsonb)
       AS contenders FROM generate_series(1, 3) n \gset
CALL batch(:'contenders') \gset
SELECT emits('put /q/1=', 'a compare of a range sees the requests before it');

CALL batch('[{"put": "/r", "value": ""}, {"if": [{"key": "/r", "mod_revision": 0, "op": ">"}], "then": [{"delete": "/r"}]},
             {"put": "/r", "value": ""}, {"if": [{"key": "/r", "mod_revision": 8000000000000000, "op": "<"}], "then": [{"delete": "/r"}]}]') \gset
SELECT emits('put /r= | delete /r | put /r=', 'a revision still to come is above all known ones');
SELECT is(:'results'::jsonb -> 3, '{"busy": true}', 'and what cannot be told of it is not guessed');

-- Reads inside a txn

CALL txn('{"then": [{"get": "/p/", "prefix": true}, {"delete": "/p/1"}, {"put": "/p/4", "value": "d"},
                    {"get": "/p/", "prefix": true, "count": true},
                    {"if": [{"key": "/p/1", "version": 1}], "then": [{"delete": "/p/", "to_key": "/p/3", "prev_kv": true}]},
                    {"get": "/p/", "prefix": true}]}') \gset
SELECT is(pairs(:'responses'::jsonb #> '{0,entries}'), '/p/1=b /p/2=a /p/3=c', 'a get misses later writes');
SELECT is(pairs(:'responses'::jsonb #> '{3,entries}'), '/p/2=a /p/3=c /p/4=d', 'and sees earlier ones');
SELECT is(:'responses'::jsonb #>> '{3,count}', '3', 'in its count too');
SELECT is(pairs(:'responses'::jsonb #> '{4,responses,0,prev_kvs}'), '/p/2=a',
          'a nested compare sees the keys before the txn, and deletes may overlap');
SELECT is(pairs(:'responses'::jsonb #> '{5,entries}'), '/p/3=c /p/4=d', 'the last get sees all');
SELECT is((:'responses'::jsonb #>> '{5,entries,1,mod_revision}')::bigint, :revision::bigint, 'with the txn''s revision');
SELECT emits('delete /p/1, delete /p/2, put /p/4=d', 'which has all its events');

-- Order, filters and limits

SELECT jsonb_agg(jsonb_build_object('put', '/s/' || n, 'value', (n * 37 % 100)::text) ORDER BY n DESC) AS puts
FROM generate_series(10, 99) n \gset
CALL batch(:'puts') \gset
CALL batch(format('[{"get": "/s/", "prefix": true, "sort_by": "create_revision", "max_rows": 2, "count": true},
                    {"get": "/s/", "prefix": true, "descending": true, "max_rows": 1, "keys_only": true},
                    {"get": "/s/", "prefix": true, "sort_by": "value", "descending": true, "max_rows": 2},
                    {"get": "/s/", "prefix": true, "min_mod_revision": %s, "max_rows": 2, "count": true},
                    {"get": "/s/", "prefix": true, "count_only": true}]', last_commit_revision() - 1)::jsonb) \gset
SELECT is(string_agg(format('%s (%s, %s)', pairs(r -> 'entries'), r ->> 'count', r ->> 'more'), '; '),
          '/s/99=63 /s/98=26 (90, true); /s/99 (, true); /s/27=99 /s/54=98 (, true); '
          '/s/10=70 /s/11=7 (90, false);  (90, false)', 'a get filters, sorts and cuts; its count does not')
FROM jsonb_array_elements(:'results') r;

SELECT count(put('/big/' || n, repeat(chr(64 + n), 12 * 1024 * 1024))) FROM generate_series(1, 18) n \gset
CALL batch('[{"get": "/big/", "prefix": true, "sort_by": "value", "keys_only": true},
             {"get": "/big/", "prefix": true, "sort_by": "value", "keys_only": true, "descending": true, "max_rows": 1}]') \gset
SELECT is(concat_ws(' ', :'results'::jsonb #>> '{0,error,code}', pairs(:'results'::jsonb #> '{1,entries}')),
          '54000 /big/18', 'a sort that would hold too much is refused, but not one with a small limit');
CALL batch('[{"get": "/big/", "prefix": true, "sort_by": "value", "keys_only": true, "max_rows": 8}]') \gset
SELECT is(concat_ws(' ', jsonb_array_length(:'results'::jsonb #> '{0,entries}'), :'results'::jsonb #>> '{0,more}'),
          '8 true', '... nor one whose rows just fit');
SELECT delete_prefix('/big/') \gset

-- Bytes, leases, size and rights

CALL txn('{"then": [{"put": {"base64": "/wA="}, "value": {"base64": "AP8="}}, {"get": {"base64": "/w=="}, "to_key": ""}]}') \gset
SELECT is((:'responses'::jsonb #> '{1,entries,0}') - '{version, mod_revision, create_revision}'::text[],
          '{"key": {"base64": "/wA="}, "value": {"base64": "AP8="}}', 'JSON carries bytes');

CALL batch_bytes('\x70 00000001 6b 00000001 00 0000000000000000 00 64 00000001 6b ffffffff 10') \gset
SELECT is(:'results'::bytea,
          '\x7770'::bytea || int8send(revision() - 1) || int8send(0) || '\x0000000000'::bytea ||
          '\x7764'::bytea || int8send(revision()) || int8send(1) || '\x00 00000001 00000001 6b 00000001 00'::bytea ||
          int8send(revision() - 1) || int8send(revision() - 1) || int8send(1) || int8send(0),
          'the packed form is as documented');
\set get_a '''\\x67 00000002 2f61 ffffffff 00 00''::bytea || decode(repeat(''00'', 56), ''hex'')'
CALL batch_bytes(:get_a) \gset
SELECT is(read_batch_bytes(:get_a), :'results', 'read_batch_bytes gives the same answers');
SELECT raises($$SELECT read_batch_bytes('\x64 00000001 6b ffffffff 00')$$, '22023', 'and does not write');
SELECT raises(format('CALL batch_bytes(%L)', bad), '22P03')
FROM unnest('{"\\x00", "\\x70", "\\x707fffffff", "\\x74ffffffff", "\\x747fffffff", "\\x64000000016bffffffff01"}'::bytea[]) bad;

CALL batch('[{"put": "/d", "value": "kept", "ignore_lease": true}, {"put": "/f", "value": "", "lease": 7},
             {"put": "/f", "value": ""}, {"put": "/a", "value": "", "lease": 7}]') \gset
SELECT is(string_agg(key, ' '), '/a /d /lock', 'keys end up on the lease of their last put') FROM lease_keys(7) key;

SELECT count(put('/many/' || n, '')) FROM generate_series(1, 10001) n;
CALL batch('[{"delete": "/many/", "prefix": true}, {"put": "/g", "value": ""}]') \gset
SELECT is(:'results'::jsonb -> 0, '{"busy": true}', 'a large request does not share a commit');
CALL batch('[{"delete": "/many/", "prefix": true}]') \gset
SELECT is(count(*), (:'results'::jsonb #>> '{0,deleted}')::bigint, 'alone, it is one revision')
FROM watch('/many/', start_revision => last_commit_revision()) WHERE type = 'delete' HAVING count(*) = 10001;

SELECT put('/big', repeat('x', 2000000));
CALL batch(jsonb_build_array(jsonb_build_object('then', array_fill('{"get": "/big"}'::jsonb, '{60}')),
                             '{"get": "/big"}'::jsonb,
                             '{"then": [{"put": "/g", "value": ""}, {"get": "/big"}]}'::jsonb)) \gset
SELECT is(ranks(:'results', revision()), '54000 -1 0', 'results that are too large leave their room to the others');

SELECT count(put('/many/' || n, '')) FROM generate_series(1, 200) n;
CALL batch(jsonb_build_array(
    jsonb_build_object('else', array_fill('{"delete": "/many/", "prefix": true}'::jsonb, '{100}')),
    jsonb_build_object('else', array_fill('{"delete": "/g"}'::jsonb, '{9000}')),
    jsonb_build_object('else', array_fill('{"delete": "/g"}'::jsonb, '{9000}')),
    '{"put": "/g", "value": ""}'::jsonb)) \gset
SELECT is(jsonb_path_query_array(:'results', '$[*].busy'), '[true]', 'the keys to lock are limited too');
SELECT is(:'results'::jsonb #> '{0,succeeded}', 'true', 'and those of overlapping deletes count once');

CREATE ROLE regress_batches;
SELECT grant_prefix('regress_batches', '/w/', 'write'), grant_prefix('regress_batches', '/p/', 'read');
SELECT revision() AS base \gset
SET ROLE regress_batches;
CALL batch('[{"if": [{"key": "/p/3", "version": 1}], "then": [{"put": "/w/1", "value": ""}]}, {"get": "/a"},
             {"else": [{"put": "/p/3", "value": ""}]}, {"if": [{"key": "/a", "version": 1}]},
             {"then": [{"put": "/w/2", "value": ""}, {"get": "/t/row"}]}, {"put": "/w/3", "value": "", "lease": 7}]') \gset
RESET ROLE;
SELECT is(ranks(:'results', :base), '1 42501 42501 42501 42501 42501', 'rights cover every branch, compare and get');

\set ON_ERROR_STOP off
DO $$
DECLARE
    results jsonb;
BEGIN
    SET LOCAL ROLE regress_batches;
    CALL etcdwatch.batch('[{"put": "/w/4", "value": ""}, {"get": "/a"}]', results);
END $$;
SELECT is(:'SQLSTATE'::text, '25001', 'a role that its commit would end is refused');

SELECT * FROM finish();
