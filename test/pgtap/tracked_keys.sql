-- How a row's key columns become its key.
\ir harness.psql

CREATE TYPE mood AS ENUM ('calm', 'Very Cross');
CREATE TYPE pair AS (n int, at timestamptz);
CREATE DOMAIN moment AS timestamptz;
CREATE EXTENSION citext;

CREATE TABLE cases (n serial, type text, input text, expected text);
INSERT INTO cases (type, input, expected) VALUES
    ('smallint', '-32768', '-32768'),
    ('integer', '007', '7'),
    ('bigint', '9223372036854775807', '9223372036854775807'),
    ('numeric', '1.50', '1.50'),
    ('float8', '0.30000000000000004', '0.30000000000000004'),
    ('uuid', 'A0EEBC999C0B4EF8BB6D6BB9BD380A11', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'),
    ('text', 'a/b%c', 'a/b%c'),
    ('text', '', ''),
    ('text', 'it''s "é€𝄞" \', 'it''s "é€𝄞" \'),
    ('varchar(10)', 'short', 'short'),
    ('char(5)', 'ab', 'ab'),
    ('name', 'Name', 'Name'),
    ('boolean', 't', 'true'),
    ('bit(3)', '101', '101'),
    ('bytea', '\x00ff', '\x00ff'),
    ('date', '2030-01-02', '2030-01-02'),
    ('timestamp', '2030-01-02 03:04:05.6', '2030-01-02 03:04:05.6'),
    ('timestamptz', '2030-01-02 03:04+02', '2030-01-02 01:04:00+00'),
    ('moment', '2030-01-02 03:04+02', '2030-01-02 01:04:00+00'),
    ('interval', '1 day 2 hours', '1 day 02:00:00'),
    ('cidr', '10.0.0.0/8', '10.0.0.0/8'),
    ('mood', 'Very Cross', 'Very Cross'),
    ('int[]', '{1,2}', '{1,2}'),
    ('pair', '(1,2030-01-02 03:04+02)', '(1,"2030-01-02 01:04:00+00")'),
    ('daterange', '[2030-01-02,2030-01-03]', '[2030-01-02,2030-01-04)'),
    ('jsonb', '{"b":1,"a":2}', '{"a": 2, "b": 1}');

SELECT format('CREATE TABLE k%s (k %s PRIMARY KEY, lease bigint)', n, type),
       format($$SELECT track('k%s', '/%s/', lease_column => 'lease')$$, n, n)
FROM cases \gexec

\ir unusual_settings.psql
SELECT format('INSERT INTO k%s VALUES (%L)', n, input) FROM cases \gexec
SELECT is((SELECT key FROM range('/' || n || '/')), '/' || n || '/' || expected,
          format('a key of type %s is its text under the default settings, in UTC', type))
FROM cases ORDER BY n;

SET TimeZone = 'America/St_Johns';
SET DateStyle = 'SQL, MDY';
SELECT format('DELETE FROM k%s', n) FROM cases \gexec
SELECT is(listing(e), '', 'a writer with other settings deletes the same keys') FROM range() e;

SELECT lease_grant('1 day', 1);
SELECT format('INSERT INTO k%s VALUES (%L, 1)', n, input) FROM cases \gexec
SELECT is(count(*), (SELECT count(*) FROM cases), 'rows with keys of every type hang on a lease') FROM lease_keys(1);
SELECT lease_revoke(1);
SELECT is(listing(e), '', 'and its end finds them all') FROM range() e;

-- Several columns

CREATE TABLE parts (c text, b int, a text, PRIMARY KEY (a, b, c));
SELECT track('parts', '/p/', '{}');
CALL skip_events();
INSERT INTO parts (a, b, c) VALUES ('x', 1, 'y'), ('x/1', 1, 'y'), ('x', 1, '1/y'), ('x%2F1', 1, '%'), ('', 1, '');
SELECT emits('put /p//1/={}, put /p/x%252F1/1/%={}, put /p/x%2F1/1/y={}, put /p/x/1/1/y={}, put /p/x/1/y={}',
             'parts come in the key''s order, with % and / escaped in all but the last');

DELETE FROM parts WHERE (a, b, c) <> ('x', 1, 'y');
CALL skip_events();
SELECT track('parts', key_columns => '{b,c,a}');
SELECT emits('put /p/1/y/x={}, delete /p/x/1/y', 'key_columns sets their order');
UPDATE parts SET c = 'z';
SELECT emits('delete /p/1/y/x, put /p/1/z/x={}', 'which need not be the index''s');

CREATE TABLE covered (k int, v text, PRIMARY KEY (k) INCLUDE (v));
SELECT track('covered', '/c/');
INSERT INTO covered VALUES (1, 'a');
SELECT emits('put /c/1={k: 1, v: a}', 'an INCLUDE column is no part of the key');

CREATE TABLE descending (k text NOT NULL);
CREATE UNIQUE INDEX ON descending (k text_pattern_ops DESC);
SELECT track('descending', '/d/', key_columns => '{k}');
INSERT INTO descending VALUES ('b'), ('a');
SELECT emits('put /d/a={k: a}, put /d/b={k: b}', 'a unique index of any order and operator class will do');

-- Values that the index takes for equal

CREATE TABLE scaled (k numeric PRIMARY KEY);
CREATE TABLE cased (k citext PRIMARY KEY);
INSERT INTO scaled VALUES (1.0);
INSERT INTO cased VALUES ('key');
SELECT track('scaled', '/s/', '{}'), track('cased', '/u/', '{}');
CALL skip_events();
UPDATE scaled SET k = 1.00;
SELECT emits('delete /s/1.0, put /s/1.00={}', '1.0 and 1.00 are different keys');
UPDATE cased SET k = 'KEY';
SELECT emits('put /u/KEY={}, delete /u/key', 'so are two spellings of a citext');

-- Names

CREATE SCHEMA "My ""Schema""";
CREATE TABLE "My ""Schema"""."Table; --" ("Key, 1" int PRIMARY KEY, "select" text, "a""b\" text);
INSERT INTO "My ""Schema"""."Table; --" VALUES (1, 's', 'q');
SELECT is(track('"My ""Schema"""."Table; --"', key_columns => ARRAY['Key, 1']), '/My "Schema"/Table; --/',
          'names go into the default prefix unquoted');
SELECT is(value::jsonb, '{"Key, 1": 1, "select": "s", "a\"b\\": "q"}', 'and into the value as JSON strings')
FROM range('/My');

CREATE TABLE bare (k int PRIMARY KEY);
SELECT track('bare', 'user:');
CALL skip_events();
INSERT INTO bare VALUES (1);
SELECT emits('put user:1={k: 1}', 'a prefix needs no slashes');

INSERT INTO descending VALUES (repeat('k', 1997));
SELECT is(length(key), 2000, 'a row''s key may have 2,000 bytes') FROM range('/d/k');
SELECT raises($$INSERT INTO descending VALUES (repeat('k', 1998))$$, '54000', 'and no more');

SELECT finish();
