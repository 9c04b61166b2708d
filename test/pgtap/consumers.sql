-- Named consumers: what they deliver, how they move, what they hold, and who may use them.
\ir harness.psql

CREATE FUNCTION next_of(name text, max_events bigint = 1000) RETURNS text
RETURN (SELECT story(e) FROM consumer_next(name, max_events => max_events) e);

-- Acknowledges one batch, and tells its story.
CREATE FUNCTION take(name text, max_events bigint = 1000) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    batch event[] := array_agg(e) FROM consumer_next(name, max_events => max_events) e;
    progress event := batch[cardinality(batch)];
BEGIN
    PERFORM consumer_ack(name, progress.revision, progress.key);
    RETURN story_text(batch);
END $$;

CREATE TABLE a (k int PRIMARY KEY);
CREATE TABLE b (k int PRIMARY KEY);
SELECT track('a', '/a/', columns => '{k}'), track('b', '/b/', columns => '{k}'), put('/p/old', '0');
SELECT revision() AS start \gset

-- Delivery

SELECT is(consumer_create('c', '{/p/,/b/,/a/}'), :start, 'a consumer starts now');
SELECT is(next_of('c'), '', 'with nothing pending');
SELECT results_eq($$SELECT owner::text, prefixes, revision, acked_at, lag, lost FROM consumers$$,
                  format($$SELECT current_user::text COLLATE "default", '{/p/,/b/,/a/}'::text[], %s::bigint,
                                  NULL::timestamptz, '0'::interval, false$$, :start),
                  'the view shows it');

INSERT INTO b VALUES (1);
SELECT put('/other', ''), put('/p/1', 'x');
INSERT INTO a VALUES (1);
SELECT is(next_of('c'), 'put /b/1={k: 1} | put /p/1=x | put /a/1={k: 1}', 'its prefixes come in one order');
SELECT is(next_of('c', 1), 'put /b/1={k: 1}', 'and again, until they are acknowledged');
BEGIN;
SELECT take('c');
ROLLBACK;
SELECT is(take('c', 2), 'put /b/1={k: 1} | put /p/1=x', 'an ack is part of its transaction');
SELECT consumer_ack('c', :start);
SELECT is(take('c'), 'put /a/1={k: 1}', 'and only moves forward');
SELECT ok(acked_at <= clock_timestamp() AND revision = revision(), 'the view shows the ack') FROM consumers;

SELECT count(put('/p/' || n, '')) FROM generate_series(1, 5) n;
SELECT is(take('c', 2), 'put /p/1=, put /p/2=', 'a large revision is split');
SELECT is((revision, after_key), (revision(), '/p/2'::text), 'the view shows where') FROM consumers;
SELECT consumer_ack('c', revision(), '/p/1');
SELECT is(story(e), 'put /p/5=', 'a caller can read ahead of the ack')
FROM consumer_next('c', after_revision => revision(), after_key => '/p/4') e;
SELECT is(story(e), 'put /p/3=', 'but not behind it')
FROM consumer_next('c', max_bytes => 1, after_revision => :start) e;
SELECT is(take('c'), 'put /p/3=, put /p/4=, put /p/5=', 'the rest follows');

SELECT put_bytes('/p/\377', '\000'), put_bytes('/p/\377\377', '');
SELECT raises($$SELECT next_of('c')$$, '22021', 'bytes are no text');
SELECT consumer_ack_bytes('c', revision, key) FROM consumer_next_bytes('c', max_events => 1) WHERE type = 'progress';
SELECT is(array_agg(key), ARRAY['/p/\377\377'::bytea, NULL], 'they have functions of their own')
FROM consumer_next_bytes('c');
SELECT consumer_ack('c', revision());

SELECT consumer_create('early', '{/a/}', :start);
SELECT is(take('early'), 'put /a/1={k: 1}', 'a consumer can start in the past');

-- Lag

SELECT put('/other', '');
SELECT is(array_agg(lag), '{0,0}', 'changes to other keys are no lag') FROM consumers;
SELECT put('/p/1', 'first');
SELECT revision() AS first \gset
SELECT pg_sleep(0.02), put('/p/1', 'second');
SELECT ok(before <= lag AND lag <= clock_timestamp() - revision_time(:first), 'lag is the age of the oldest pending change')
FROM (SELECT statement_timestamp() - revision_time(:first) AS before) t, consumers WHERE name = 'c';
SELECT take('c');
SELECT count(put('/other/' || n, '')) FROM generate_series(1, 1500) n;
SELECT is(array_agg(lag), '{0,0}', 'nor is a large revision elsewhere') FROM consumers;
INSERT INTO b SELECT generate_series(2, 1500);
SELECT consumer_ack('c', revision(), '/b/998');
SELECT is(array_agg(lag > '0'), '{t,f}', 'the rest of a split revision is') FROM consumers;
SELECT consumer_ack('c', revision(), '/b/999');
SELECT is(array_agg(lag), '{0,0}', 'unless there is none') FROM consumers;

-- Holding history

SELECT put('/other', repeat('x', 1000));
SELECT put('/other', '');
SELECT put('/p/1', 'third');
SELECT delete('/p/1');
SELECT put('/other', '');
SELECT history_bytes AS stored FROM status \gset
SELECT compact(revision());
SELECT raises(format($$SELECT watch('/p/', %s)$$, :first), 'WL001', 'compaction takes effect for watch');
SELECT eventually(format('history_bytes < %s - 1000 FROM status', :stored), 'what nobody has pending is reclaimed');
SELECT results_eq($$SELECT type, value, prev_value FROM consumer_next('c', with_prev => true) WHERE key = '/p/1'$$,
                  $$VALUES ('put', 'third', 'second'), ('delete', NULL, 'third')$$, 'what is pending stays');
SELECT take('c');
SELECT eventually('history_bytes < 20 FROM status', 'until it is acknowledged');
INSERT INTO a VALUES (2);
SELECT is(take('early'), 'put /a/2={k: 2}', 'a consumer with nothing pending outlasts reclaiming');
SELECT raises(format($$SELECT consumer_create('late', '{/a/}', %s)$$, :first), 'WL001',
              'a new one cannot start in compacted history');

-- Arguments

SELECT raises($$SELECT consumer_create('c', '{/a/}')$$, '42710');
SELECT raises($$SELECT consumer_create('', '{/a/}')$$, '22023');
SELECT raises($$SELECT consumer_create(repeat('n', 201), '{/a/}')$$, '54000');
SELECT raises($$SELECT consumer_create('n', '{}')$$, '22023');
SELECT raises($$SELECT consumer_create('n', NULL)$$, '22004');
SELECT raises($$SELECT consumer_create('n', '{/a/,NULL}')$$, '22004');
SELECT raises($$SELECT consumer_create('n', ARRAY[repeat('p', 2001)])$$, '54000');
SELECT raises($$SELECT consumer_create('n', '{/a/}', revision() + 1)$$, 'WL002');
SELECT raises($$SELECT consumer_ack('c', revision() + 1)$$, 'WL002');
SELECT raises($$SELECT consumer_ack('c', NULL)$$, '22004');
SELECT raises($$SELECT consumer_ack('c', revision(), repeat('k', 2001))$$, '54000');
SELECT raises($$SELECT consumer_next('c', after_key => '/a/')$$, '22023');
SELECT raises($$SELECT consumer_next('c', max_events => 0)$$, '22023');
SELECT raises('SELECT ' || call, '42704')
FROM unnest(ARRAY[$$consumer_next('none')$$, $$consumer_ack('none', 1)$$, $$consumer_drop('none')$$]) call;

-- Rights

CREATE ROLE regress_consumer_owner;
CREATE ROLE regress_consumer_other;
CREATE ROLE regress_consumer_dbowner;
CREATE ROLE regress_consumer_monitor IN ROLE pg_monitor;
GRANT SELECT ON a TO regress_consumer_owner, regress_consumer_other;
ALTER DATABASE :"DBNAME" OWNER TO regress_consumer_dbowner;

SET ROLE regress_consumer_owner;
SELECT raises($$SELECT consumer_create('mine', '{/a/,/b/}')$$, '42501', 'creating needs the right to each prefix');
SELECT consumer_create('mine', '{/a/}');
SELECT is(array_agg(name), '{mine}', 'a role sees its own consumers') FROM consumers;
SET ROLE regress_consumer_other;
SELECT raises('SELECT ' || call, '42501', 'another role may not call ' || call)
FROM unnest(ARRAY[$$consumer_next('mine')$$, $$consumer_ack('mine', 1)$$, $$consumer_drop('mine')$$]) call;
SET ROLE regress_consumer_monitor;
SELECT is(array_agg(name), '{c,early,mine}', 'pg_monitor sees all') FROM consumers;
RESET ROLE;
REVOKE SELECT ON a FROM regress_consumer_owner;
SET ROLE regress_consumer_owner;
SELECT raises('SELECT ' || call, '42501', 'rights are checked again by ' || call)
FROM unnest(ARRAY[$$consumer_next('mine')$$, $$consumer_ack('mine', revision())$$]) call;
RESET ROLE;
DROP ROLE regress_consumer_owner;
SET ROLE regress_consumer_dbowner;
SELECT consumer_drop(name) FROM consumers;
RESET ROLE;
SELECT is_empty('TABLE consumers', 'the database''s owner may drop any, also of a role that is gone');

ALTER DATABASE :"DBNAME" OWNER TO CURRENT_USER;
DROP OWNED BY regress_consumer_other;
DROP ROLE regress_consumer_other, regress_consumer_dbowner, regress_consumer_monitor;
SELECT finish();
