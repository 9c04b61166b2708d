-- Every way in which rows are written.
\ir harness.psql

CREATE TABLE t (k int PRIMARY KEY DEFERRABLE, v text);
CREATE TABLE u (k int PRIMARY KEY, v text);
SELECT track('t', '/t/', '{v}'), track('u', '/u/', '{v}');

INSERT INTO t VALUES (2, 'b'), (1, 'a');
SELECT emits('put /t/1={v: a}, put /t/2={v: b}', 'INSERT');
UPDATE t SET v = 'b';
SELECT emits('put /t/1={v: b}', 'UPDATE, of the rows that it changed');
DELETE FROM t WHERE k = 2;
SELECT emits('delete /t/2', 'DELETE');
COPY t FROM stdin;
2	copied
3	\N
\.
SELECT emits('put /t/2={v: copied}, put /t/3={v: null}', 'COPY');

INSERT INTO u VALUES (1, 'a'), (2, 'a');
CALL skip_events();
INSERT INTO u VALUES (1, 'b'), (3, 'b') ON CONFLICT (k) DO UPDATE SET v = excluded.v;
SELECT emits('put /u/1={v: b}, put /u/3={v: b}', 'an upsert');
INSERT INTO u VALUES (1, 'c') ON CONFLICT DO NOTHING;
SELECT emits('', 'an upsert that does nothing');
MERGE INTO u USING (VALUES (1, 'merged'), (2, NULL), (4, 'merged')) AS s (k, v) ON u.k = s.k
WHEN MATCHED AND s.v IS NULL THEN DELETE
WHEN MATCHED THEN UPDATE SET v = s.v
WHEN NOT MATCHED THEN INSERT VALUES (s.k, s.v);
SELECT emits('put /u/1={v: merged}, delete /u/2, put /u/4={v: merged}', 'MERGE');
WITH moved AS (DELETE FROM t WHERE k = 2 RETURNING *) INSERT INTO u TABLE moved;
SELECT emits('delete /t/2, put /u/2={v: copied}', 'a statement that writes two tables');

CREATE VIEW odd AS SELECT v, k FROM u WHERE k % 2 = 1;
UPDATE odd SET v = 'viewed';
SELECT emits('put /u/1={v: viewed}, put /u/3={v: viewed}', 'an updatable view');

-- Keys that change

UPDATE t SET k = 2 WHERE k = 3;
SELECT emits('put /t/2={v: null}, delete /t/3', 'a key update is a delete and a put');
UPDATE t SET k = 3 - k;
SELECT emits('put /t/1={v: null}, put /t/2={v: b}', 'two rows swap their keys');
BEGIN;
SET CONSTRAINTS ALL DEFERRED;
INSERT INTO t VALUES (1, 'twin');
DELETE FROM t WHERE v IS NULL;
COMMIT;
SELECT emits('put /t/1={v: twin}', 'a key that is briefly held twice goes to the row that stays');
BEGIN;
SET CONSTRAINTS ALL DEFERRED;
INSERT INTO t VALUES (1, 'deleted'), (1, 'moved');
DELETE FROM t WHERE v = 'deleted';
UPDATE t SET k = 9 WHERE v = 'moved';
COMMIT;
SELECT emits('put /t/9={v: moved}', 'also if that is the old row, which the transaction never touched');
DELETE FROM t WHERE k = 9;
CALL skip_events();

-- Net effects

BEGIN;
UPDATE t SET v = 'brief' WHERE k = 1;
UPDATE t SET v = 'twin' WHERE k = 1;
DELETE FROM t WHERE k = 2;
INSERT INTO t VALUES (2, 'b'), (3, 'brief');
DELETE FROM t WHERE k = 3;
COMMIT;
SELECT emits('', 'changes that cancel out are no event');

DO $$
BEGIN
    INSERT INTO u VALUES (5, 'kept');
    BEGIN
        INSERT INTO u VALUES (6, 'undone'), (5, 'duplicate');
    EXCEPTION WHEN unique_violation THEN
        UPDATE u SET v = 'handled' WHERE k = 1;
    END;
END $$;
SELECT emits('put /u/1={v: handled}, put /u/5={v: kept}', 'a statement that fails halfway leaves nothing');

-- TRUNCATE

TRUNCATE u;
SELECT emits('delete /u/1, delete /u/2, delete /u/3, delete /u/4, delete /u/5', 'TRUNCATE');
BEGIN;
TRUNCATE t;
COPY t FROM stdin (FREEZE);
1	twin
3	frozen
\.
COMMIT;
SELECT emits('delete /t/2, put /t/3={v: frozen}', 'TRUNCATE and a reload emit the difference');
BEGIN;
UPDATE t SET v = 'a' WHERE k = 1;
SAVEPOINT emptying;
TRUNCATE t;
ROLLBACK TO emptying;
COMMIT;
SELECT emits('put /t/1={v: a}', 'a TRUNCATE that rolls back');

CREATE FUNCTION last_insert() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO young VALUES (1);
    PERFORM range('/young/');
    RETURN NULL;
END $$;
BEGIN;
CREATE TABLE young (k int PRIMARY KEY);
SELECT track('young', '/young/');
CREATE TRIGGER last_insert BEFORE TRUNCATE ON young EXECUTE FUNCTION last_insert();
TRUNCATE young;
COMMIT;
SELECT emits('', 'TRUNCATE of a new table, whose trigger wrote and read a row just before');

-- Cascades and other triggers

CREATE TABLE child (k int PRIMARY KEY REFERENCES u ON UPDATE CASCADE ON DELETE CASCADE,
                    v int REFERENCES u ON DELETE SET NULL);
SELECT track('child', '/child/', '{v}');
INSERT INTO u VALUES (1, 'a'), (2, 'a');
INSERT INTO child VALUES (1, 2), (2, 2);
CALL skip_events();
UPDATE u SET k = 3 WHERE k = 1;
SELECT emits('delete /child/1, put /child/3={v: 2}, delete /u/1, put /u/3={v: a}', 'ON UPDATE CASCADE');
DELETE FROM u WHERE k = 2;
SELECT emits('delete /child/2, put /child/3={v: null}, delete /u/2', 'ON DELETE CASCADE and SET NULL');
TRUNCATE u CASCADE;
SELECT emits('delete /child/3, delete /u/3', 'TRUNCATE CASCADE');

CREATE FUNCTION shout() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.v := upper(NEW.v);
    RETURN CASE WHEN NEW.v <> 'SKIP' THEN NEW END;
END $$;
CREATE FUNCTION append() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE u SET v = v || TG_ARGV[0] WHERE k = NEW.k;
    RETURN NULL;
END $$;
CREATE TRIGGER shout BEFORE INSERT ON u FOR EACH ROW EXECUTE FUNCTION shout();
CREATE TRIGGER "A first" AFTER INSERT ON u FOR EACH ROW EXECUTE FUNCTION append('1');
CREATE TRIGGER "z last" AFTER INSERT ON u FOR EACH ROW EXECUTE FUNCTION append('2');
CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON u INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION append('3');
INSERT INTO u VALUES (1, 'a'), (2, 'skip');
SELECT emits('put /u/1={v: A123}', 'the event holds the row as BEFORE, AFTER and deferred triggers left it');

-- Capture cannot be switched off

ALTER TABLE u DISABLE TRIGGER ALL;
INSERT INTO u VALUES (2, 'a');
SELECT emits('put /u/2={v: a}', 'DISABLE TRIGGER ALL stops the user''s triggers only');
ALTER TABLE u ENABLE TRIGGER ALL;
SET session_replication_role = replica;
INSERT INTO u VALUES (3, 'a');
SELECT emits('put /u/3={v: a}', 'session_replication_role, even after ENABLE TRIGGER ALL');
TRUNCATE t;
SELECT emits('delete /t/1, delete /t/3', 'and TRUNCATE under it');
RESET session_replication_role;

BEGIN;
ALTER TABLE u DISABLE TRIGGER USER;
UPDATE u SET v = 'b' WHERE k = 2;
ALTER TABLE u ENABLE TRIGGER USER;
COMMIT;
SELECT emits('put /u/2={v: b}', 'a write between DISABLE and ENABLE in one transaction');

SELECT format('ALTER TABLE t ENABLE REPLICA TRIGGER %I', tgname) FROM pg_trigger
WHERE tgrelid = 't'::regclass AND tgconstraint = 0 \gexec
INSERT INTO t VALUES (1, 'a');
SELECT emits('put /t/1={v: a}', 'ENABLE REPLICA TRIGGER');

SELECT format('DROP TRIGGER %I ON t', tgname) FROM pg_trigger
WHERE tgrelid = 't'::regclass AND tgconstraint = 0 \gexec
TRUNCATE t;
INSERT INTO t VALUES (1, 'a');
SELECT emits('delete /t/1 | put /t/1={v: a}', 'DROP TRIGGER');

-- More keys than fit in work_mem

SET work_mem = '64kB';
BEGIN;
INSERT INTO t SELECT n, 'a' FROM generate_series(2, 20000) n;
SAVEPOINT spilled;
UPDATE t SET k = -k;
ROLLBACK TO spilled;
DELETE FROM t WHERE k % 2 = 0;
COMMIT;
SELECT is((count(*), count(DISTINCT key), count(DISTINCT revision))::text, '(9999,9999,1)',
          'a transaction that spills to disk has one event a key, in one revision')
FROM catch_up('/t/', current_setting('harness.cursor')::bigint) WHERE type <> 'progress';
SELECT bag_eq($$SELECT key FROM range('/t/')$$, $$SELECT '/t/' || k FROM t$$, 'and the keys equal the table');

SELECT finish();
