-- track refuses what cannot be followed.  sql/migrations.sql has the changes to a
-- tracked table that are refused, as some show only at commit.
\ir harness.psql

CREATE TABLE keyless (k int NOT NULL);
CREATE UNLOGGED TABLE unlogged (k int PRIMARY KEY, v text);
CREATE TEMP TABLE temporary (k int PRIMARY KEY);
CREATE VIEW a_view AS SELECT 1 AS k;
CREATE MATERIALIZED VIEW materialized AS SELECT 1 AS k;
CREATE SEQUENCE a_sequence;
CREATE FOREIGN DATA WRAPPER nowhere;
CREATE SERVER nowhere FOREIGN DATA WRAPPER nowhere;
CREATE FOREIGN TABLE far (k int NOT NULL) SERVER nowhere;
CREATE TABLE ancestor (k int PRIMARY KEY, v text);
CREATE TABLE heir (PRIMARY KEY (k)) INHERITS (ancestor);
CREATE TABLE by_oid (k int PRIMARY KEY, v regclass);
CREATE TYPE hidden_oid AS (v regproc[]);
CREATE TABLE by_hidden_oid (k int PRIMARY KEY, v hidden_oid);
CREATE TABLE by_role (k int PRIMARY KEY, v aclitem);
CREATE TABLE by_temporary_type (k int PRIMARY KEY, v temporary);

-- Tables

SELECT raises($$SELECT track('keyless')$$, '55000');
SELECT raises(format('SELECT track(%L)', tbl), '0A000')
FROM unnest('{unlogged,temporary,ancestor,by_oid,by_hidden_oid,by_role,by_temporary_type}'::text[]
            || '{a_view,materialized,a_sequence,far,ancestor_pkey}') tbl;
SELECT raises(format('SELECT track(%L)', oid::regclass), '0A000')
FROM pg_class WHERE relname = 'pg_authid' OR relnamespace = 'etcdwatch'::regnamespace AND relkind IN ('r', 'm');
SELECT raises('SELECT track(4294967295::oid)', '42P01', 'track refuses an OID that is no table''s');
SELECT raises($$SELECT track('by_oid', columns => '{k}')$$, 'ok', 'a column that cannot be followed can be left out');

-- Arguments

CREATE TABLE t (k int PRIMARY KEY, v text, nullable int UNIQUE, repeated int NOT NULL, partial int NOT NULL,
                lease bigint);
CREATE UNIQUE INDEX ON t (partial) WHERE partial > 0;
CREATE UNIQUE INDEX ON t (repeated, partial);
SELECT raises(format($$SELECT track('t', %s)$$, argument), code, 'track refuses ' || argument)
FROM (VALUES ($$prefix => ''$$, '22023'),
             ($$prefix => repeat('p', 2001)$$, '54000'),
             ($$columns => '{missing}'$$, '22023'),
             ($$columns => '{ctid}'$$, '22023'),
             ($$columns => '{v,v}'$$, '22023'),
             ($$columns => '{v,NULL}'$$, '22004'),
             ($$key_columns => '{}'$$, '22023'),
             ($$key_columns => '{missing}'$$, '22023'),
             ($$key_columns => '{nullable}'$$, '55000'),
             ($$key_columns => '{repeated}'$$, '55000'),
             ($$key_columns => '{partial}'$$, '55000'),
             ($$lease_column => 'missing'$$, '22023'),
             ($$lease_column => 'v'$$, '22023')) AS cases (argument, code);

SELECT is_empty('TABLE tracked', 'a refusal tracks nothing');

SELECT finish();
