-- A partitioned table is tracked as one.
\ir harness.psql

CREATE TABLE t (k int PRIMARY KEY, v text) PARTITION BY RANGE (k);
CREATE TABLE t10 PARTITION OF t FOR VALUES FROM (10) TO (20);
CREATE TABLE t20 PARTITION OF t FOR VALUES FROM (20) TO (30) PARTITION BY LIST (k);
CREATE TABLE t21 PARTITION OF t20 FOR VALUES IN (21);
CREATE TABLE t22 PARTITION OF t20 DEFAULT;
INSERT INTO t VALUES (11, 'a'), (21, 'a');

SELECT track('t', '/t/', '{v}');
SELECT emits('put /t/11={v: a}, put /t/21={v: a}', 'track puts the rows of every level');
INSERT INTO t22 VALUES (22, 'a');
SELECT emits('put /t/22={v: a}', 'a write straight to a partition');
UPDATE t SET k = 23 WHERE k = 11;
SELECT emits('delete /t/11, put /t/23={v: a}', 'a row that moves between partitions');
COPY t FROM stdin;
12	a
24	a
\.
SELECT emits('put /t/12={v: a}, put /t/24={v: a}', 'COPY through the parent');

CREATE TABLE t30 PARTITION OF t FOR VALUES FROM (30) TO (40);
INSERT INTO t VALUES (31, 'a');
SELECT emits('put /t/31={v: a}', 'a partition created later');

-- ATTACH and DETACH

CREATE TABLE t40 (gone int, v text, k int NOT NULL);
ALTER TABLE t40 DROP gone;
INSERT INTO t40 VALUES ('a', 41);
ALTER TABLE t ATTACH PARTITION t40 FOR VALUES FROM (40) TO (50);
SELECT emits('put /t/41={v: a}', 'ATTACH, of a table with its columns in another order');
UPDATE t SET v = 'b' WHERE k = 41;
SELECT emits('put /t/41={v: b}', 'which is then followed');

ALTER TABLE t DETACH PARTITION t40;
SELECT emits('delete /t/41', 'DETACH');
INSERT INTO t40 VALUES ('a', 42);
TRUNCATE t40;
SELECT emits('', 'a detached table is no longer followed');

ALTER TABLE t DETACH PARTITION t20 CONCURRENTLY;
SELECT emits('delete /t/21, delete /t/22, delete /t/23, delete /t/24', 'DETACH CONCURRENTLY');
DELETE FROM t20 WHERE k > 22;
ALTER TABLE t ATTACH PARTITION t20 FOR VALUES FROM (20) TO (30);
SELECT emits('put /t/21={v: a}, put /t/22={v: a}', 'ATTACH of a partitioned table');

BEGIN;
UPDATE t SET v = 'b' WHERE k = 21;
ALTER TABLE t20 DETACH PARTITION t21;
UPDATE t21 SET v = 'c';
ALTER TABLE t20 ATTACH PARTITION t21 FOR VALUES IN (21);
COMMIT;
SELECT emits('put /t/21={v: c}', 'a change made while a partition was briefly detached');

BEGIN;
INSERT INTO t VALUES (32, 'never seen');
ALTER TABLE t DETACH PARTITION t30;
CREATE TABLE t30_new PARTITION OF t FOR VALUES FROM (30) TO (40);
INSERT INTO t VALUES (31, 'a'), (33, 'a');
COMMIT;
SELECT emits('put /t/33={v: a}', 'exchanging a partition emits the difference');

-- TRUNCATE and DROP

TRUNCATE t10;
SELECT emits('delete /t/12', 'TRUNCATE of a partition');
TRUNCATE t30_new;
SELECT emits('delete /t/31, delete /t/33', 'TRUNCATE of a partition created after track');
DROP TABLE t22;
SELECT emits('delete /t/22', 'DROP of a partition, without CASCADE');
ALTER TABLE t RENAME v TO w;
SELECT emits('put /t/21={w: c}', 'renaming a column of the parent');

ALTER TABLE t21 DISABLE TRIGGER ALL;
UPDATE t SET w = 'd';
SELECT emits('put /t/21={w: d}', 'DISABLE TRIGGER ALL on a partition');
SET session_replication_role = replica;
CREATE TABLE t50 PARTITION OF t FOR VALUES FROM (50) TO (60);
INSERT INTO t VALUES (51, 'a');
RESET session_replication_role;
SELECT emits('put /t/51={w: a}', 'a partition created and written under session_replication_role');
TRUNCATE t;
SELECT emits('delete /t/21, delete /t/51', 'TRUNCATE of the parent');

INSERT INTO t VALUES (11, 'a'), (21, 'a');
CALL skip_events();
SELECT untrack('t');
SELECT emits('delete /t/11, delete /t/21', 'untrack');
SELECT is_empty($$SELECT tgname FROM pg_partition_tree('t') JOIN pg_trigger ON tgrelid = relid$$,
                'leaves no trigger on any partition');

SELECT track('t');
CALL skip_events();
DROP TABLE t;
SELECT emits('delete /public/t/11, delete /public/t/21', 'DROP of the parent');

-- A key of several columns

CREATE TABLE tenants (id int, tenant text, PRIMARY KEY (id, tenant)) PARTITION BY LIST (tenant);
SELECT track('tenants', '/tenants/', '{}', '{tenant,id}');
CREATE TABLE acme PARTITION OF tenants FOR VALUES IN ('acme');
CREATE TABLE others PARTITION OF tenants DEFAULT;
INSERT INTO tenants VALUES (1, 'acme'), (1, 'zenith');
SELECT emits('put /tenants/acme/1={}, put /tenants/zenith/1={}', 'a table tracked before it had any partition');

CREATE TABLE archive (LIKE tenants INCLUDING ALL) PARTITION BY LIST (tenant);
SELECT track('archive', '/archive/', '{}', '{tenant,id}');
BEGIN;
INSERT INTO tenants VALUES (2, 'acme');
ALTER TABLE tenants DETACH PARTITION acme;
ALTER TABLE archive ATTACH PARTITION acme FOR VALUES IN ('acme');
COMMIT;
SELECT emits('put /archive/acme/1={}, put /archive/acme/2={}, delete /tenants/acme/1',
             'a partition that moves between two tracked tables');

CREATE SCHEMA old;
ALTER TABLE acme SET SCHEMA old;
DROP SCHEMA old CASCADE;
SELECT emits('delete /archive/acme/1, delete /archive/acme/2', 'a partition that goes with its schema');

SELECT current_setting('server_version_num')::int >= 170000 AS has_set_expression \gset
\if :has_set_expression
CREATE TABLE derived (k int PRIMARY KEY, v int GENERATED ALWAYS AS (k * 2) STORED) PARTITION BY LIST (k);
CREATE TABLE derived_part PARTITION OF derived DEFAULT;
INSERT INTO derived VALUES (1);
SELECT track('derived', '/derived/', '{v}');
CALL skip_events();
ALTER TABLE derived ALTER v SET EXPRESSION AS (k * 3);
ALTER TABLE derived_part ALTER v SET EXPRESSION AS (k * 4);
SELECT emits('put /derived/1={v: 3} | put /derived/1={v: 4}', 'SET EXPRESSION on the parent, and on one partition');
\else
SELECT skip('SET EXPRESSION needs PostgreSQL 17');
\endif

-- What a migration costs

CREATE TABLE log (k int PRIMARY KEY, v varchar(10), n int) PARTITION BY RANGE (k);
CREATE TABLE log_old PARTITION OF log FOR VALUES FROM (0) TO (2);
CREATE TABLE log_new PARTITION OF log DEFAULT;
INSERT INTO log SELECT k, 'a', 1 FROM generate_series(1, 100) k;
SELECT track('log', '/log/', '{v}');
ALTER TABLE log ADD newer_than_the_triggers text;

-- Reading one's own changes does the work that would otherwise wait for the commit.
CREATE FUNCTION rows_scanned_by(statement text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    earlier bigint := pg_stat_get_xact_tuples_returned('log_new'::regclass);
BEGIN
    EXECUTE statement;
    PERFORM range('/log/');
    RETURN pg_stat_get_xact_tuples_returned('log_new'::regclass) - earlier;
END $$;

SELECT is(rows_scanned_by('ALTER TABLE log ALTER v TYPE varchar(20)'), 0::bigint, 'widening a varchar stays instant');
SELECT is(rows_scanned_by('DROP TABLE log_old'), 0::bigint, 'dropping a partition reads no other');
SELECT is(rows_scanned_by('ALTER TABLE log RENAME v TO w'), 99::bigint, 'renaming a column reads each row once');

CREATE TABLE busy (LIKE log);
CREATE FUNCTION attach_busy() RETURNS int LANGUAGE sql
AS 'ALTER TABLE log ATTACH PARTITION busy FOR VALUES FROM (-9) TO (0); SELECT -1';
ALTER TABLE busy ADD PRIMARY KEY (k);
SELECT raises('INSERT INTO busy VALUES (attach_busy())', '55006',
              'a table cannot be attached by a statement that is writing to it');

-- Partitioning a table that is in use

CREATE TABLE grown (k int PRIMARY KEY);
INSERT INTO grown VALUES (1);
SELECT track('grown', '/grown/');
CALL skip_events();
BEGIN;
SELECT untrack('grown');
ALTER TABLE grown RENAME TO grown_first;
CREATE TABLE grown (k int PRIMARY KEY) PARTITION BY RANGE (k);
ALTER TABLE grown ATTACH PARTITION grown_first DEFAULT;
SELECT track('grown', '/grown/');
COMMIT;
SELECT emits('', 'a table can become the first partition of its successor with no event');

SELECT untrack('grown');
SELECT track('grown_first', '/grown/');
CALL skip_events();
UPDATE grown SET k = 2;
SELECT emits('delete /grown/1, put /grown/2={k: 2}', 'one partition can be tracked without its parent');

SELECT finish();
