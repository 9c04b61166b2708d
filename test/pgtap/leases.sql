-- Leases on put keys.  The tests move the lease clock instead of waiting.
\ir harness.psql

-- Granting

SELECT lease_grant('1 day') AS day \gset
SELECT ok(:day BETWEEN 1 AND 2 ^ 53 - 1, 'a generated id is positive and fits a double');
SELECT is(lease_grant('50', 1), 1::bigint, 'an id can be chosen');
SELECT is((SELECT (ttl, owner::text, last_error) FROM leases WHERE id = 1),
          ('50 s'::interval, current_user::regrole::text, NULL::text), 'leases lists it; ''50'' means seconds');
SELECT is((leases, overdue_leases)::text, '(2,0)', 'status counts leases') FROM status;
SELECT emits('', 'a grant is no event');
SELECT raises($$SELECT lease_grant('50', 1)$$, '55000', 'an id in use is refused');

BEGIN;
SELECT lease_grant('50') AS undone, lease_grant('50', 2) \gset
ROLLBACK;
SELECT raises(format('SELECT lease_renew(%s)', :undone), 'WL003', 'a rolled-back grant leaves no lease');
SELECT ok(lease_grant('50') NOT IN (:day, :undone), 'generated ids are not reused');

BEGIN;
SAVEPOINT granting;
SELECT lease_grant('50', 2);
ROLLBACK TO granting;
COMMIT;
SELECT raises('SELECT lease_renew(2)', 'WL003', 'nor does a grant in a rolled-back savepoint');

BEGIN;
SELECT lease_grant('50', 2);
SELECT put('/own', '', 2);
SELECT inject.advance_clock('51 s');
COMMIT;
SELECT ok((SELECT remaining > '0' FROM leases WHERE id = 2), 'the ttl runs from the grant''s commit');
SELECT is((SELECT lease FROM get('/own')), 2::bigint, 'the granting transaction can attach a key');
SELECT lease_revoke(2);

SELECT lease_grant('1 day', 2), put('/own', '', 2), lease_revoke(2);
SELECT emits('put /own= | delete /own', 'a lease granted, used and revoked in one transaction leaves no key');
SELECT raises('SELECT lease_renew(2)', 'WL003', 'and no lease');

-- Attaching

SELECT lease_grant('1 day', 10), lease_grant('1 day', 11);
SELECT put('/b', '', 10), put('/a', '', 10), put('/moved', '', 10), put('/freed', '', 10),
       put('/deleted', '', 10), put_if('/swapped', '', 0, 10);
SELECT put('/moved', '', 11), put('/freed', ''), delete('/deleted');
SELECT is(array_agg(key ORDER BY key), '{/a,/b,/swapped}', 'every put replaces the lease') FROM lease_keys(10) key;
SELECT is(array_agg(lease), '{10,11}', 'a put event holds the lease')
FROM watch('/moved', 0) WHERE type = 'put';
SELECT is(array_agg(lease), '{NULL}', 'an ordinary delete holds none')
FROM watch('/deleted', 0) WHERE type = 'delete';

-- Revoking

CALL skip_events();
BEGIN;
SELECT lease_revoke(10);
SELECT is(listing(e), '', 'the revoker sees the keys go') FROM get('/a') e;
SELECT raises($$SELECT put('/late', '', 10)$$, 'WL003', 'and cannot attach another');
ROLLBACK;
SELECT is(lease_renew(10), '1 day', 'a revoke that rolls back leaves the lease alive');

SELECT lease_revoke(10);
SELECT emits('delete /a, delete /b, delete /swapped', 'a revoke deletes the keys in one revision');
SELECT is(array_agg(lease), '{10}', 'their events name the lease') FROM watch('/a', 0) WHERE type = 'delete';
SELECT is_empty('SELECT id FROM leases WHERE id = 10', 'the lease is no longer listed');
SELECT raises(statement, 'WL003')
FROM unnest(ARRAY['SELECT lease_renew(10)', 'SELECT lease_revoke(10)', 'SELECT lease_keys(10)',
                  $$SELECT put('/a', '', 10)$$, $$SELECT put_if('/a', '', 0, 10)$$,
                  $$SELECT try_lock('/a', 10)$$]) statement;

SELECT put('/moved', 'last words', 11), put('/new', '', 11), lease_revoke(11);
SELECT emits('delete /moved', 'a revoke covers the keys that its own transaction attached');

SELECT lease_grant('1 day', 12), put('/regrant', '', 12);
CALL skip_events();
SELECT lease_revoke(12), lease_grant('2 days', 12);
SELECT emits('delete /regrant', 'an id revoked and granted again in one transaction loses its keys');
SELECT is(lease_renew(12), '2 days', 'and is the new lease');

-- Renewing

SELECT lease_grant('60 s', 20), put('/renewed', '', 20);
SELECT inject.advance_clock('30 s');
SELECT ok(remaining <= '30 s', 'remaining runs down') FROM leases WHERE id = 20;
BEGIN;
SELECT lease_renew(20) AS renewed \gset
SELECT pg_current_xact_id_if_assigned() IS NULL AS no_xid \gset
ROLLBACK;
SELECT is(:'renewed'::interval, '60 s', 'renewal gives the new time to live');
SELECT ok(:'no_xid', 'it takes no transaction id');
SELECT ok(remaining > '30 s', 'and takes effect though its transaction rolls back') FROM leases WHERE id = 20;

SELECT inject.advance_clock('31 s');
SELECT is(array_agg(gone ORDER BY gone), '{10,404}', 'lease_renew_many gives the ids that are gone')
FROM lease_renew_many(ARRAY[404, 20, 10, :day, 20]) gone;
SELECT ok(remaining > '29 s', 'and renews the others, past their first deadline') FROM leases WHERE id = 20;
SELECT is_empty($$SELECT lease_renew_many('{}')$$, 'an empty array renews nothing');

-- Expiring

SELECT put('/renewed/too', '', 20);
CALL skip_events();
SELECT inject.advance_clock('61 s');
SELECT raises('SELECT lease_renew(20)', 'WL003', 'a lease past its deadline cannot be renewed');
SELECT raises($$SELECT put('/late', '', 20)$$, 'WL003', 'nor attached to');
SELECT eventually('NOT EXISTS (SELECT FROM leases WHERE id = 20)', 'the worker removes it');
SELECT emits('delete /renewed, delete /renewed/too', 'its keys go in one revision');
SELECT is(array_agg(lease), '{20,20}', 'their events name the lease')
FROM watch('/renewed', 0) WHERE type = 'delete';

SELECT lease_grant('1 hour', 30), put('/long', '', 30);
SELECT inject.advance_clock('50 min');
SELECT is(lease_renew(30), '1 hour', 'a long lease is renewed like a short one');
SELECT inject.advance_clock('50 min');
SELECT put('/marker', '', lease_grant('100 ms'));
SELECT eventually($$NOT EXISTS (SELECT FROM get('/marker'))$$, 'a lease expires on the real clock too');
SELECT is(listing(e), '/long=', 'the renewed lease did not go with it') FROM get('/long') e;

SELECT count(put('/crowd/' || n, '', lease_grant('10 min'))) FROM generate_series(1, 3000) n;
SELECT inject.advance_clock('11 min');
SELECT eventually($$NOT EXISTS (SELECT FROM range('/crowd/', max_rows => 1))$$, 'thousands expire together');
SELECT eventually($$NOT EXISTS (SELECT FROM get('/long'))$$, 'and so does the long lease');
SELECT is(array_agg(id ORDER BY id), ARRAY[12, :day], 'the others are untouched') FROM leases;

-- Any id but 0

CREATE TABLE signed (k bigint PRIMARY KEY, lease bigint);
SELECT track('signed', '/signed/', lease_column => 'lease');
INSERT INTO signed SELECT id, lease_grant('1 hour', id) FROM unnest('{-7,-9223372036854775808}'::bigint[]) id;
SELECT put('/signed-key' || k, '', k), try_lock('/signed-lock' || k, k), lease_renew(k) FROM signed;
SELECT is(array_agg(key), '{/signed-key-7,/signed-lock-7,/signed/-7}', 'a negative id takes keys, locks and rows')
FROM lease_keys(-7) key;
SELECT lease_revoke(-7);
SELECT is(array_agg(DISTINCT lease), '{-9223372036854775808}', 'it can be revoked') FROM range('/signed');
SELECT inject.advance_clock('2 hours');
SELECT eventually($$NOT EXISTS (SELECT FROM range('/signed'))$$, 'and the lowest id expires');

SELECT finish();
