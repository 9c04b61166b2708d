-- Migrations work, and give the events that keep the keys equal to the table.
\ir harness.psql

CREATE TABLE t (k int PRIMARY KEY, v text, n int);
INSERT INTO t VALUES (1, 'a', 1), (2, 'b', 2);
SELECT track('t', columns => '{k,v,n}');
CALL skip_events();

-- Commands that change no key

CREATE SCHEMA elsewhere;
ALTER TABLE t RENAME TO renamed;
ALTER TABLE renamed SET SCHEMA elsewhere;
ALTER SCHEMA elsewhere RENAME TO app;
UPDATE app.renamed SET v = 'c' WHERE k = 2;
SELECT emits('put /public/t/2={k: 2, n: 2, v: c}', 'the prefix stays when the table or its schema is renamed');
SELECT is(tbl::text, 'app.renamed', 'tracked follows the name') FROM tracked;
ALTER TABLE app.renamed SET SCHEMA public;
ALTER TABLE renamed RENAME TO t;
SELECT track('t', '/t/');
CALL skip_events();

VACUUM FULL t;
CLUSTER t USING t_pkey;
REINDEX TABLE t;
REINDEX INDEX CONCURRENTLY t_pkey;
ALTER INDEX t_pkey RENAME TO t_key;
CREATE INDEX CONCURRENTLY t_v ON t (v);
DROP INDEX CONCURRENTLY t_v;
ALTER TABLE t ALTER v SET DEFAULT 'd', ADD CHECK (k > 0), SET (fillfactor = 50), REPLICA IDENTITY FULL;
SELECT emits('', 'maintenance, indexes and constraints are no event');
UPDATE t SET v = 'b' WHERE k = 2;
SELECT emits('put /t/2={k: 2, n: 2, v: b}', 'and capture goes on');

BEGIN;
INSERT INTO t VALUES (3, 'brief', 3);
UPDATE t SET n = 7 WHERE k = 1;
CLUSTER t;
DELETE FROM t WHERE k = 3;
COMMIT;
UPDATE t SET n = 1 WHERE k = 1;
SELECT emits('put /t/1={k: 1, n: 7, v: a} | put /t/1={k: 1, n: 1, v: a}', 'CLUSTER between a write and its commit');

CREATE TABLE lookalike (LIKE t INCLUDING ALL);
INSERT INTO lookalike VALUES (9);
SELECT emits('', 'a table made LIKE a tracked one is not tracked');

-- Columns

SELECT pg_relation_filenode('t') AS file \gset
ALTER TABLE t ADD x int DEFAULT 0;
SELECT is(pg_relation_filenode('t'), :file::oid, 'ADD COLUMN stays instant');
UPDATE t SET x = 1;
SELECT track('t');
SELECT emits('', 'and publishes nothing, even after a track with no columns');
SELECT track('t', columns => '{k,v,n,x}');
SELECT emits('put /t/1={k: 1, n: 1, v: a, x: 1}, put /t/2={k: 2, n: 2, v: b, x: 1}', 'until track names it');

ALTER TABLE t DROP x;
SELECT emits('put /t/1={k: 1, n: 1, v: a}, put /t/2={k: 2, n: 2, v: b}', 'DROP COLUMN');
ALTER TABLE t DROP n, ADD n text DEFAULT 'secret';
SELECT emits('put /t/1={k: 1, v: a}, put /t/2={k: 2, v: b}', 'a new column does not inherit a dropped one''s place');
ALTER TABLE t RENAME v TO w;
SELECT emits('put /t/1={k: 1, w: a}, put /t/2={k: 2, w: b}', 'RENAME COLUMN');
ALTER TABLE t RENAME k TO i;
SELECT emits('put /t/1={i: 1, w: a}, put /t/2={i: 2, w: b}', 'renaming the key column');
SELECT is((columns, key_columns)::text, '("{i,w}",{i})', 'tracked follows the columns') FROM tracked;

BEGIN;
ALTER TABLE t RENAME w TO swapping;
ALTER TABLE t RENAME n TO w;
ALTER TABLE t RENAME swapping TO v;
ALTER TABLE t RENAME i TO k;
COMMIT;
SELECT emits('put /t/1={k: 1, v: a}, put /t/2={k: 2, v: b}', 'a column that takes a tracked one''s name stays out');

ALTER TABLE t ALTER k TYPE bigint, ALTER v TYPE varchar(10);
SELECT emits('', 'retyping that keeps the text is no event');
ALTER TABLE t ALTER v TYPE varchar(10) USING replace(v, 'a', 'A');
SELECT emits('put /t/1={k: 1, v: A}', 'USING gives the rows that it changed');
ALTER TABLE t ALTER k TYPE numeric(3, 1);
SELECT emits('delete /t/1, put /t/1.0={k: 1.0, v: A}, delete /t/2, put /t/2.0={k: 2.0, v: b}', 'retyping the key');

BEGIN;
INSERT INTO t VALUES (3, 'c');
DELETE FROM t WHERE k = 1;
ALTER TABLE t ALTER k TYPE int, DROP w;
UPDATE t SET v = 'B' WHERE k = 2;
SAVEPOINT migrating;
ALTER TABLE t DROP v;
INSERT INTO t VALUES (4);
ROLLBACK TO migrating;
COMMIT;
SELECT emits('delete /t/1.0, put /t/2={k: 2, v: B}, delete /t/2.0, put /t/3={k: 3, v: c}',
             'DML, ALTER and a savepoint in one transaction');

SET session_replication_role = replica;
ALTER TABLE t RENAME v TO w;
RESET session_replication_role;
SELECT emits('put /t/2={k: 2, w: B}, put /t/3={k: 3, w: c}', 'DDL under session_replication_role');

CREATE UNIQUE INDEX t_spare_key ON t (k);
DROP INDEX CONCURRENTLY t_spare_key;
CREATE UNIQUE INDEX t_new_key ON t (k);
ALTER TABLE t DROP CONSTRAINT t_key, ADD PRIMARY KEY USING INDEX t_new_key;
DELETE FROM t WHERE k = 3;
SELECT emits('delete /t/3', 'the key''s index can be replaced');
BEGIN;
ALTER TABLE t DROP CONSTRAINT t_new_key;
INSERT INTO t VALUES (3, 'c');
ALTER TABLE t ADD PRIMARY KEY (k);
COMMIT;
SELECT emits('put /t/3={k: 3, w: c}', 'also by two statements of one transaction, with a load between');

BEGIN;
ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (w, k);
SELECT track('t', key_columns => '{w,k}', columns => '{}');
COMMIT;
SELECT emits('delete /t/2, delete /t/3, put /t/B/2={}, put /t/c/3={}', 'a new primary key, tracked before commit');

-- Types

CREATE TYPE mood AS ENUM ('calm', 'cross');
CREATE TYPE pair AS (a int, m mood);
CREATE DOMAIN pairs AS pair[];
CREATE DOMAIN note AS text;
CREATE TABLE typed (k mood PRIMARY KEY, v pairs, n note);
INSERT INTO typed VALUES ('calm', '{"(1,cross)"}', 'n');
SELECT track('typed', '/typed/', '{v,n}');
CALL skip_events();

ALTER TYPE mood ADD VALUE 'sad';
ALTER TYPE mood RENAME TO temper;
SELECT emits('', 'adding to an enum or renaming it is no event');
ALTER TYPE temper RENAME VALUE 'calm' TO 'still';
SELECT emits('delete /typed/calm, put /typed/still={n: n, v: [{a: 1, m: cross}]}',
             'renaming an enum''s value in a key');
ALTER TYPE temper RENAME VALUE 'cross' TO 'angry';
SELECT emits('put /typed/still={n: n, v: [{a: 1, m: angry}]}', 'or deep inside a value');
ALTER TYPE pair RENAME ATTRIBUTE a TO b;
SELECT emits('put /typed/still={n: n, v: [{b: 1, m: angry}]}', 'RENAME ATTRIBUTE');
ALTER TYPE pair ADD ATTRIBUTE c int, DROP ATTRIBUTE m;
SELECT emits('put /typed/still={n: n, v: [{b: 1, c: null}]}', 'ADD and DROP ATTRIBUTE');
DROP DOMAIN note CASCADE;
SELECT emits('put /typed/still={v: [{b: 1, c: null}]}', 'a column that goes with its type');

CREATE TYPE place AS (x int, y int);
CREATE TABLE by_place (k place PRIMARY KEY);
SELECT track('by_place');
SELECT raises('ALTER TYPE place DROP ATTRIBUTE y', '0A000', 'a key''s type cannot lose an attribute');
DROP TABLE by_place;

CREATE TYPE level AS ENUM ('low', 'high');
CREATE TYPE level_range AS RANGE (subtype = level);
CREATE TYPE reading AS (k int, v level_multirange);
CREATE TABLE of_type OF reading (PRIMARY KEY (k));
INSERT INTO of_type VALUES (1, '{[low,high]}');
SELECT track('of_type', '/of/', '{v}');
CALL skip_events();
ALTER TYPE level RENAME VALUE 'low' TO 'min';
SELECT emits('put /of/1={v: {[min,high]}}', 'renaming an enum''s value inside a range');
ALTER TYPE reading RENAME ATTRIBUTE v TO w CASCADE;
SELECT emits('put /of/1={w: {[min,high]}}', 'renaming a typed table''s column through its type');
DROP TYPE reading CASCADE;
SELECT emits('delete /of/1', 'dropping it through its type');

CREATE TABLE ancestor (k int, v text);
CREATE TABLE heir (PRIMARY KEY (k)) INHERITS (ancestor);
INSERT INTO heir VALUES (1, 'a');
SELECT track('heir', '/heir/', '{v}');
CALL skip_events();
UPDATE ancestor SET v = 'b';
ALTER TABLE ancestor RENAME v TO w;
TRUNCATE ancestor;
SELECT emits('put /heir/1={v: b} | put /heir/1={w: b} | delete /heir/1', 'changes through an inheritance parent');
DROP TABLE heir;

CREATE TABLE shape (a int);
CREATE TABLE holds_row (k int PRIMARY KEY, v shape);
INSERT INTO holds_row VALUES (1, ROW(1));
SELECT track('holds_row', '/row/', '{v}');
CALL skip_events();
ALTER TABLE shape ADD b int;
SELECT emits('put /row/1={v: {a: 1, b: null}}', 'altering a table whose row type is in a tracked column');

-- Dropping

BEGIN;
DROP TABLE t;
ROLLBACK;
DELETE FROM t WHERE k = 3;
SELECT emits('delete /t/c/3', 'a DROP TABLE that rolls back changes nothing');
BEGIN;
INSERT INTO t VALUES (4, 'never seen');
DROP TABLE t, typed, holds_row;
COMMIT;
SELECT emits('delete /row/1, delete /t/B/2, delete /typed/still', 'DROP TABLE deletes the keys in one revision');

BEGIN;
CREATE TABLE brief AS SELECT 1 AS k;
ALTER TABLE brief ADD PRIMARY KEY (k);
SELECT track('brief');
DROP TABLE brief;
COMMIT;
SELECT emits('', 'a table that is tracked and dropped in one transaction leaves nothing');

CREATE ROLE regress_ddl_owner;
CREATE TABLE app.a (k int PRIMARY KEY);
CREATE TABLE owned (k int PRIMARY KEY);
INSERT INTO app.a VALUES (1);
INSERT INTO owned VALUES (1);
SELECT track('app.a'), track('owned');
CALL skip_events();
DROP SCHEMA app CASCADE;
SELECT emits('delete /app/a/1', 'DROP SCHEMA CASCADE');
ALTER TABLE owned OWNER TO regress_ddl_owner;
DROP OWNED BY regress_ddl_owner;
SELECT emits('delete /public/owned/1', 'DROP OWNED');
DROP ROLE regress_ddl_owner;
SELECT is_empty('TABLE tracked', 'dropped tables are no longer listed');
SELECT lives_ok($$SELECT put('/t/free', '')$$, 'and their prefixes are free');

SELECT finish();
