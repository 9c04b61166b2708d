-- Values that jsonb cannot hold are carried, and those that outgrow the limit are refused early.
\ir harness.psql

CREATE TABLE docs (k int PRIMARY KEY, v json);
SELECT track('docs', '/d/', '{v}');
INSERT INTO docs VALUES (1, '"\u0000"'), (2, '{"b":  "\ud83d", "a": 1}'), (3, '[1e1000000]'), (4, '{"b":1e2, "a":[]}');
SELECT results_eq($$SELECT value FROM range('/d/')$$,
                  ARRAY['{"v": "\u0000"}', '{"v": {"b":  "\ud83d", "a": 1}}', '{"v": [1e1000000]}',
                        '{"v": {"a": [], "b": 100}}'],
                  'json that jsonb cannot hold is carried as written');

CREATE TABLE trees (k int PRIMARY KEY, v jsonb);
SELECT track('trees', '/j/', '{v}');
INSERT INTO trees SELECT n, v::jsonb
FROM unnest(ARRAY['1', '"a\n\""', 'null', 'true', '[]', '{}', '[[], {}, [[1]], {"a": {"b": [false, null]}, "": ""}]'])
     WITH ORDINALITY AS cases (v, n);
SELECT results_eq($$SELECT value FROM range('/j/')$$, $$SELECT jsonb_build_object('v', v)::text FROM trees ORDER BY k$$,
                  'jsonb prints as PostgreSQL prints it');

SELECT current_setting('server_version_num')::int >= 180000 AS has_virtual \gset
\if :has_virtual
CREATE TABLE parted (k int PRIMARY KEY, v int GENERATED ALWAYS AS (k * 2) VIRTUAL) PARTITION BY LIST (k);
CREATE TABLE part (v int GENERATED ALWAYS AS (k * 100) VIRTUAL, k int NOT NULL);
ALTER TABLE parted ATTACH PARTITION part DEFAULT;
SELECT track('parted', '/p/');
INSERT INTO part (k) VALUES (1);
SELECT is(value, (SELECT to_jsonb(parted)::text FROM parted), 'a virtual column is as the table shows it, not the partition')
FROM get('/p/1');
ALTER TABLE ONLY parted ALTER v SET EXPRESSION AS (k * 3);
SELECT is(value, '{"k": 1, "v": 3}', 'also when only the table''s expression changes') FROM get('/p/1');
\endif

-- Each of these takes under a megabyte, and would print as 100 MB to 13 GB.
CREATE TABLE wide (k int PRIMARY KEY, part numeric[] NOT NULL DEFAULT '{}', numbers numeric[], tree jsonb, doc json,
                   ranges nummultirange);
SELECT track('wide', '/secret/', key_columns => '{k,part}');

CREATE FUNCTION refusal(col text, expression text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('INSERT INTO wide (k, %I) VALUES (4711, %s)', col, expression);
    PERFORM range('/secret/');
    RETURN 'ok';
EXCEPTION WHEN program_limit_exceeded THEN
    RETURN SQLERRM;
END $$;

SELECT is(refusal(col, expression), 'row is too large for a key and a value',
          col || ' is refused at the limit, in an error that shows no key')
FROM (VALUES ('numbers', 'array_fill(1e131071, ARRAY[100000])'),
             ('part', 'array_fill(1e131071, ARRAY[100000])'),
             ('tree', $$('[' || repeat('1e131071,', 500) || '1]')::jsonb || ('[' || repeat('1e131071,', 500) || '1]')::jsonb$$),
             ('doc', $$('[' || repeat('1e131071,', 1000) || '1]')::json$$),
             ('ranges', $$(SELECT range_agg(numrange(n * 1e131060, (n + 0.5) * 1e131060)) FROM generate_series(1, 400) n)$$))
     AS cases (col, expression);

SELECT finish();
