-- One key space, one revision a transaction, and what the numbers in an entry mean.
\ir harness.psql

SELECT revision() AS start \gset
SELECT ok(:start > 2 ^ 40, 'revisions are large from the first day');
SELECT ok(:start < 2 ^ 53, 'revisions fit a double');
SELECT is(revision(), :start, 'reading takes no revision');

-- One transaction, one revision

SELECT put('/a', '1');
SELECT put('/b', '1');
SELECT emits('put /a=1 | put /b=1', 'two transactions get two revisions');

CREATE TABLE t (k int PRIMARY KEY, v text);
SELECT track('t', '/t/');
SELECT emits('', 'tracking an empty table changes no key');

BEGIN;
SELECT put('/z', '1');
INSERT INTO t VALUES (1, 'a');
SELECT delete('/b');
SELECT emits('', 'a transaction''s events do not exist before it commits');
COMMIT;
SELECT emits('delete /b, put /t/1={k: 1, v: a}, put /z=1',
             'rows and put keys of one transaction share a revision, in key order');

BEGIN;
SELECT put('/a', '2'), put('/a', '3');
SELECT put('/brief', '1'), delete('/brief');
SELECT put('/z', '2'), delete('/z');
COMMIT;
SELECT emits('put /a=3, delete /z', 'each key gets one event: its net effect');

SELECT revision() AS before_nothing \gset
BEGIN;
SELECT put('/a', 'undone'), delete_prefix('/a');
INSERT INTO t VALUES (2, 'undone');
ROLLBACK;
SELECT emits('', 'a rolled-back transaction leaves nothing');

SELECT put('/brief', '1'), delete('/brief');
CREATE TABLE untracked AS SELECT 1;
SELECT is(revision(), :before_nothing, 'a commit that changes no key gets no revision');

BEGIN;
SELECT put('/kept', 'outer');
SAVEPOINT outer_point;
SELECT put('/kept', 'undone'), put('/a', '3'), put('/undone', '1');
SAVEPOINT inner_point;
DELETE FROM t;
RELEASE inner_point;
ROLLBACK TO outer_point;
SAVEPOINT released;
SELECT put('/released', '1');
RELEASE released;
COMMIT;
SELECT emits('put /kept=outer, put /released=1',
             'a rolled-back savepoint leaves nothing, not even its put of an equal value');

BEGIN;
SELECT put('/a', '3');
SAVEPOINT again;
SELECT put('/a', 'undone');
ROLLBACK TO again;
COMMIT;
SELECT emits('put /a=3', 'a put of an equal value outlives a later savepoint on the same key');

DO $$
BEGIN
    PERFORM put('/loop', '1');
    COMMIT;
    PERFORM put('/loop', '2');
    ROLLBACK;
    PERFORM put('/loop', '3');
    COMMIT AND CHAIN;
    PERFORM put('/loop', '4');
END $$;
SELECT emits('put /loop=1 | put /loop=3 | put /loop=4', 'each commit in a procedure is a revision');

BEGIN;
DECLARE held CURSOR WITH HOLD FOR SELECT put('/held', 'at commit');
COMMIT;
CLOSE held;
SELECT emits('put /held=at commit', 'a put that a held cursor runs during COMMIT is not lost');

-- create_revision, mod_revision and version

SELECT put('/n', '1');
SELECT revision() AS created \gset
SELECT is((create_revision, mod_revision, version), (:created, :created, 1::bigint),
          'a new key has version 1, and both revisions of its commit')
FROM get('/n');

SELECT put('/n', '2'), put('/n', '3');
SELECT revision() AS changed \gset
SELECT is((create_revision, mod_revision, version), (:created, :changed, 2::bigint),
          'a commit adds one to the version, however many puts it held')
FROM get('/n');

SELECT delete('/n'), put('/n', '4');
SELECT is((create_revision, version), (:created, 3::bigint),
          'a delete that is overwritten before commit resets nothing')
FROM get('/n');

SELECT delete('/n');
SELECT put('/n', '5');
SELECT is((create_revision, version), (revision(), 1::bigint), 'a committed delete resets both')
FROM get('/n');

-- Order

SELECT put('/order/' || part, '') FROM unnest('{a,B,_,ab,a b,a/b,Z,10,9,é,€,~}'::text[]) part;
SELECT is(array_agg(substr(key, 8)), '{10,9,B,Z,_,a,a b,a/b,ab,~,é,€}', 'keys compare byte by byte')
FROM range('/order/');
SELECT is(collation for (key), '"C"', 'an entry''s key has the collation "C"') FROM get('/n');
SELECT is(collation for (key), '"C"', 'so has an event''s') FROM watch('/none', revision());

-- revision_time

SELECT clock_timestamp() AS before_put \gset
SELECT put('/timed', '1');
SELECT revision() AS timed, clock_timestamp() AS after_put \gset
SELECT put('/timed', '2');
SELECT ok(revision_time(:timed) BETWEEN :'before_put' AND :'after_put',
          'revision_time is the time of the commit');
SELECT cmp_ok(revision_time(revision()), '>=', :'after_put', 'a later commit has a later time');

SELECT finish();
