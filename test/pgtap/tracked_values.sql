-- A row's value is what to_jsonb gives in UTC, whoever writes it.
\ir harness.psql

CREATE TYPE mood AS ENUM ('calm', 'say "no"');
CREATE TYPE inner_row AS (at timestamptz, gone int, tags text[]);
ALTER TYPE inner_row DROP ATTRIBUTE gone;
CREATE TYPE outer_row AS (n numeric, "In ner" inner_row, doc jsonb);
CREATE DOMAIN amount AS numeric CHECK (VALUE <> 0);
CREATE DOMAIN flag AS boolean;
CREATE DOMAIN moment AS timestamptz;
CREATE DOMAIN moments AS moment[];
CREATE DOMAIN document AS jsonb;
CREATE DOMAIN checked_row AS inner_row;

CREATE TABLE cases (n serial, type text, inputs text[]);
INSERT INTO cases (type, inputs) VALUES
    ('boolean', '{t,f}'),
    ('smallint', '{-32768,0}'),
    ('integer', '{-2147483648,7}'),
    ('bigint', '{-9223372036854775808,9007199254740993}'),
    ('numeric', '{1.50,-0.001,1e40,NaN,Infinity,-Infinity}'),
    ('real', '{0.1,3.4e38,1e-45,NaN,Infinity}'),
    ('float8', '{0.30000000000000004,1e100,5e-324,-0,NaN,Infinity,-Infinity}'),
    ('money', '{12.34}'),
    ('oid', '{4294967295}'),
    ('text', ARRAY['', 'null', '12', E'"\\/\b\f\n\r\t\x01\x7f', U&'é€𝄞\2028']),
    ('char(5)', '{ab}'),
    ('varchar(5)', '{"ab "}'),
    ('name', '{Name}'),
    ('"char"', '{x}'),
    ('bytea', ARRAY['', '\x005c22ff']),
    ('uuid', '{a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11}'),
    ('date', '{2030-01-02,0044-03-15 BC,infinity,-infinity}'),
    ('time', '{03:04:05.678,24:00}'),
    ('timetz', '{03:04:05+05:45}'),
    ('timestamp', '{2030-01-02 03:04:05.678901,0044-03-15 12:00 BC,20000-01-01,infinity}'),
    ('timestamptz', '{2030-07-02 03:04:05.6+02,1800-01-01 00:00+00,0044-03-15 12:00+00 BC,-infinity}'),
    ('interval', '{1 year 2 months -3 days 04:05:06.7,0}'),
    ('inet', '{::1,10.0.0.1/8}'),
    ('macaddr', '{08:00:2b:01:02:03}'),
    ('varbit', '{0101}'),
    ('point', ARRAY['(0.30000000000000004,1)']),
    ('box', ARRAY['((0,0),(1,0.30000000000000004))']),
    ('tsvector', ARRAY['a:1 it''''s']),
    ('pg_lsn', '{16/B374D848}'),
    ('tstzrange', ARRAY['[2030-01-02 03:04+02,)', 'empty']),
    ('datemultirange', ARRAY['{[2030-01-02,2030-02-03)}']),
    ('json', ARRAY[E'{"b": 1,\n "a": [1e2, "\\u00e9"], "b": 2}', 'null', '"text"', '1.0']),
    ('jsonb', ARRAY['{"a": {"b": [1.50, null, true]}}', 'null', '"text"', '[]']),
    ('jsonpath', ARRAY['$.a ? (@ > 1)']),
    ('mood', ARRAY['calm', 'say "no"']),
    ('int[]', ARRAY['{}', '{1,NULL}', '{{1,2},{3,4}}', '[5:6]={1,2}', '{{{1},{2}},{{3},{4}}}']),
    ('int2vector', '{1 2 3}'),
    ('float8[]', ARRAY['{NaN,0.30000000000000004}']),
    ('text[]', ARRAY['{"a,b","\"",NULL,"NULL"}']),
    ('jsonb[]', ARRAY['{"{\"a\": 1}",null,"null"}']),
    ('interval[]', ARRAY['{1 day}']),
    ('mood[]', ARRAY['{calm}']),
    ('inner_row', ARRAY['(2030-01-02 03:04+02,"{a,b}")', '(,)']),
    ('outer_row', ARRAY['(NaN,"(2030-01-02 03:04+02,{a})",[1])', '(,,)']),
    ('inner_row[]', ARRAY['{"(2030-01-02 03:04+02,{})",NULL}']),
    ('amount', '{1.50}'),
    ('flag', '{t}'),
    ('moments', ARRAY['{2030-01-02 03:04+02}']),
    ('document', ARRAY['{"a": 1}']),
    ('checked_row', ARRAY['(2030-01-02 03:04+02,{})']);

-- One table, with a column for each type and a row for each input.
SELECT format('CREATE TABLE t (k serial PRIMARY KEY, %s)', string_agg(format('c%s %s', n, type), ', '))
FROM cases \gexec
SELECT track('t', '/t/');

\ir unusual_settings.psql
SELECT format('INSERT INTO t (c%s) VALUES (%L)', n, input) FROM cases, unnest(inputs) input \gexec
SELECT is(current_setting('TimeZone') || current_setting('DateStyle') || current_setting('extra_float_digits'),
          'Asia/KathmanduGerman, DMY-5', 'the writer keeps its settings');

RESET ALL;
SET search_path = public, etcdwatch;
SET TimeZone = 'UTC';
SET DateStyle = 'ISO, MDY';
SET IntervalStyle = postgres;

-- As text, since jsonb takes 1.50 and 1.5 for equal.
SELECT is(jsonb_agg(value::jsonb -> ('c' || n) ORDER BY k)::text, jsonb_agg(to_jsonb(t) -> ('c' || n) ORDER BY k)::text,
          format('a value of type %s is as to_jsonb gives it', type))
FROM cases, t, get('/t/' || k)
GROUP BY n, type ORDER BY n;
SELECT is(count(*) FILTER (WHERE value::jsonb = to_jsonb(t)), (SELECT count(*) FROM t), 'so is each whole row')
FROM t, get('/t/' || k);

CALL skip_events();
UPDATE t SET k = k;
SELECT emits('', 'a writer with other settings gives the same values');

-- money follows lc_monetary, which can differ only where another locale is installed.
SELECT min(name) AS locale FROM unnest('{de_DE.UTF-8,en_GB.UTF-8,fr_FR.UTF-8}'::text[]) name
WHERE outcome(format('SET lc_monetary = %L', name)) = 'ok' \gset
\if :{?locale}
CREATE TYPE price AS (n int);
CREATE TABLE priced (k int PRIMARY KEY, v price);
SELECT track('priced', '/p/', '{v}');
INSERT INTO priced VALUES (1, ROW(1));
ALTER TYPE price ADD ATTRIBUTE m money;
CALL skip_events();
SET lc_monetary = :'locale';
UPDATE priced SET v.m = 1.5;
RESET lc_monetary;
SELECT emits('put /p/1={v: {m: $1.50, n: 1}}', 'money is as in the C locale, also once it is added to a type');
\else
SELECT skip('no locale with another currency is installed');
\endif

-- Users' casts

CREATE FUNCTION mood_json(mood) RETURNS json RETURN '"cast"'::json;
CREATE FUNCTION mood_text(mood) RETURNS text RETURN 'cast';
CREATE CAST (mood AS json) WITH FUNCTION mood_json;
CREATE CAST (mood AS text) WITH FUNCTION mood_text AS IMPLICIT;
CREATE TABLE cast_over (k mood PRIMARY KEY, v mood[]);
SELECT track('cast_over', '/c/');
INSERT INTO cast_over VALUES ('calm', '{calm}');
SELECT is(to_jsonb(c), '{"k": "cast", "v": ["cast"]}', 'to_jsonb calls a user''s cast') FROM cast_over c;
SELECT emits('put /c/calm={k: calm, v: [calm]}', 'keys and values ignore it');

-- How columns are stored

CREATE TABLE stored (k int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, n int,
                     twice int GENERATED ALWAYS AS (n * 2) STORED);
INSERT INTO stored (n) VALUES (1);
ALTER TABLE stored ADD later text DEFAULT 'fast';
SELECT track('stored', '/s/');
SELECT emits('put /s/1={k: 1, n: 1, later: fast, twice: 2}', 'generated columns and added defaults are in the value');
UPDATE stored SET n = 2;
SELECT emits('put /s/1={k: 1, n: 2, later: fast, twice: 4}', 'and follow an update');

CREATE TABLE toasted (k text PRIMARY KEY, n int, noise text, flat text[]);
SELECT track('toasted', '/toasted/');
INSERT INTO toasted
SELECT repeat('k', 1900), 1, string_agg(md5(n::text), ''), array_agg('flat'::text) FROM generate_series(1, 10000) n;
UPDATE toasted SET n = 2;
SELECT ok(value::jsonb = to_jsonb(t), 'TOASTed columns that an update did not touch are in its value')
FROM toasted t, get('/toasted/' || k);
CALL skip_events();
UPDATE toasted SET noise = noise || '', k = k || '';
SELECT emits('', 'storing an equal value anew is no event');

CREATE TABLE escaped (k serial PRIMARY KEY, v text);
SELECT track('escaped', '/escaped/');
INSERT INTO escaped (v)
SELECT overlay(repeat('é', 50) PLACING special FROM at)
FROM generate_series(1, 50) AS at, unnest(ARRAY['"', '\', chr(1), chr(31), ' ']) AS special;
SELECT is(count(*) FILTER (WHERE value = to_jsonb(t)::text), 250::bigint,
          'a character is escaped wherever it stands in a long text')
FROM escaped t, get('/escaped/' || k);

SELECT finish();
