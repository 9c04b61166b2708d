-- Locks, elections and fences, as one connection sees them.  The races are in test/specs.
\ir harness.psql

SELECT lease_grant('1 day', 1), lease_grant('1 day', 2), lease_grant('1 hour', 3);

SELECT is_empty($$SELECT holder('/l')$$, 'a free lock has no holder');
SELECT try_lock('/l', 1, 'one') AS first \gset
SELECT results_eq($$SELECT * FROM holder('/l')$$, format($$VALUES (%s::bigint, 1::bigint, 'one')$$, :first),
                  'holder gives the token, the lease and the value');
SELECT is((SELECT (value, lease) FROM get('/l')), ('one'::text, 1::bigint), 'a held lock is a key');
SELECT is(array_agg(key), '{/l}', 'on the holder''s lease') FROM lease_keys(1) key;
SELECT is(try_lock('/l', 2), NULL, 'another lease gets NULL');
SELECT is(try_lock('/l', 1, 'one'), :first, 'the holder gets its token again');
SELECT emits('put /l=one', 'and neither writes');
SELECT is(try_lock('/l', 1, 'uno'), :first, 'a new value keeps the token');
SELECT emits('put /l=uno', 'and is an event');

SELECT raises(statement, '55000', 'a held lock refuses ' || statement)
FROM unnest(ARRAY[$$SELECT put('/l', '')$$, $$SELECT put('/l', '', 1)$$, $$SELECT delete('/l')$$,
                  $$SELECT delete_prefix('/l')$$, $$SELECT get('/l', for_update => true)$$,
                  $$SELECT put_if('/l', '', mod_revision) FROM get('/l')$$,
                  $$SELECT delete_if('/l', mod_revision) FROM get('/l')$$]) statement;

SELECT put('/plain', '', 1), put('/p/1', '');
SELECT raises($$SELECT try_lock('/plain', 1)$$, '55000', 'a plain key''s name cannot be locked');
SELECT is_empty($$SELECT holder('/plain')$$, 'a plain key has no holder, though it has a lease');
SELECT is(unlock('/plain', 1), false, 'and cannot be unlocked');
SELECT ok(try_lock('/q/r', 1) > 0 AND try_lock('/p', 2) > 0 AND try_lock('/q', 2) > 0,
          'keys and locks below a name do not hold it');

-- Handing over

CALL skip_events();
SELECT is(unlock('/l', 2), false, 'only the holder unlocks');
SELECT is(unlock('/l', 1), true, 'unlock tells that it released');
SELECT is(unlock('/l', 1), false, 'once');
SELECT try_lock('/l', 2) AS second \gset
SELECT ok(:second > :first, 'the next token is higher');
SELECT emits('delete /l | put /l=', 'a watch follows the election');

SELECT unlock('/l', 2), try_lock('/l', 2) AS third \gset
SELECT ok(:third > :second, 'a holder that unlocks and locks in one transaction gets a higher token');
SELECT is((SELECT token FROM holder('/l')), :third, 'which holder then gives');

SELECT lease_revoke(2);
SELECT is_empty($$SELECT holder('/l')$$, 'a revoke releases the lock');
SELECT try_lock('/l', 3) AS expiring \gset
SELECT inject.advance_clock('2 hours');
SELECT eventually($$NOT EXISTS (SELECT holder('/l'))$$, 'so does expiry');

CALL skip_events();
BEGIN;
SELECT try_lock('/l', 1) AS undone \gset
ROLLBACK;
SELECT emits('', 'try_lock joins the caller''s transaction');
SELECT put('/l', 'plain'), delete('/l');

-- The procedure

SELECT lease_grant('1 day', 2);
CALL lock('/l', 1, value => 'called') \gset
SELECT :token AS held \gset
SELECT ok(:held > :expiring, 'lock gives a free lock at once');
SELECT emits('put /l=called', 'and commits');
CALL lock('/l', 1, value => 'called') \gset
SELECT is(:token, :held, 'the holder does not wait for itself');
CALL lock('/l', 2, '10 ms') \gset
SELECT ok(NOT :{?token}, 'lock gives NULL on timeout');
CALL lock('/l', 2, '0', token => 7) \gset
SELECT ok(NOT :{?token}, 'a timeout of 0 does not wait, and the token passed in is ignored');

DO $$
DECLARE
    token bigint;
BEGIN
    CALL lock('/from/' || 'plpgsql', 2, NULL, repeat('v', 3), token);
    PERFORM put('/matches', (token = (SELECT h.token FROM holder('/from/plpgsql') h))::text);
END $$;
SELECT emits('put /from/plpgsql=vvv | put /matches=true', 'lock can be called from a procedure');

-- fence

CREATE TABLE guarded AS SELECT 0 AS n;
UPDATE guarded SET n = n + 1 WHERE fence('/l', :held);
SELECT is(n, 1, 'fence is true for the holder''s token') FROM guarded;
SELECT emits('', 'and is no event');
SELECT raises(format('SELECT fence(%L, %s)', name, token), 'WL004', 'fence refuses ' || description)
FROM (VALUES ('/l', :first, 'an earlier token of the same lease'),
             ('/l', :undone, 'a token that was rolled back'),
             ('/l', :held + 1, 'a token not yet given'),
             ('/q/r', :held, 'another lock''s token'),
             ('/free', :held, 'a free lock'),
             ('/plain', 0, 'a plain key')) AS cases (name, token, description);

UPDATE guarded SET n = n + 1 WHERE fence('/new', (SELECT try_lock('/new', 1)));
SELECT is(n, 2, 'a transaction can fence on a lock that it took itself') FROM guarded;

BEGIN;
SAVEPOINT fenced;
SELECT fence('/l', :held);
ROLLBACK TO fenced;
SELECT unlock('/l', 1);
COMMIT;
SELECT is_empty($$SELECT holder('/l')$$, 'a fence in a rolled-back savepoint does not bind the commit');

SELECT finish();
