-- put, delete, and compare-and-swap.
\ir harness.psql

SELECT put('/a', '1');
SELECT put('/a', '1');
SELECT emits('put /a=1 | put /a=1', 'every put is an event, even of an equal value');

SELECT put('/empty', '');
SELECT emits('put /empty=', 'an empty value is a value');

SELECT is(delete('/empty'), true, 'delete tells that the key existed');
SELECT is(delete('/empty'), false, 'delete tells that it did not');
SELECT emits('delete /empty', 'only the first is an event');

SELECT E'it''s "quoted" \\ %s $1 \n\t; é 𝄞 ' AS awkward \gset
SELECT put(:'awkward', :'awkward');
SELECT is((SELECT value FROM get(:'awkward')), :'awkward', 'any text is a key and a value');
SELECT is((SELECT key FROM watch('it', 0) LIMIT 1), :'awkward', 'and comes back in events');

CREATE TABLE big AS
SELECT string_agg(md5(n::text), '') AS noise, repeat('x', 3000000) AS flat FROM generate_series(1, 30000) n;
SELECT put('/big/noise', noise), put('/big/flat', flat) FROM big;
SELECT results_eq($$SELECT md5(value) FROM range('/big/')$$,
                  'SELECT md5(unnest(ARRAY[flat, noise])) FROM big',
                  'values that PostgreSQL compresses or stores out of line come back whole');
DROP TABLE big;
SELECT delete_prefix('/big/');
SELECT is(array_agg(length(prev_value)), '{3000000,960000}', 'as prev_value too, once their source is gone')
FROM catch_up('/big/', 0) WHERE type = 'delete';

-- delete_prefix

SELECT put(key, '') FROM unnest('{/p,/p/1,/p/2,/p/2/x,/p0}'::text[]) key;
CALL skip_events();
SELECT is(delete_prefix('/p/'), 3::bigint, 'delete_prefix counts the keys');
SELECT emits('delete /p/1, delete /p/2, delete /p/2/x', 'it deletes them in one revision');
SELECT is(delete_prefix('/p/'), 0::bigint, 'an empty range counts 0');
SELECT is(delete_prefix('/%'), 0::bigint, 'the prefix is no pattern');

BEGIN;
SELECT put('/p/new', '');
SELECT is(delete_prefix('/p'), 3::bigint, 'delete_prefix covers the caller''s own puts');
COMMIT;
SELECT emits('delete /p, delete /p0', 'which then never existed');

-- put_if and delete_if

SELECT is(put_if('/cas', '1', revision()), false, 'put_if fails on an absent key');
SELECT is(put_if('/cas', '1', 0), true, 'unless mod_revision is 0');
SELECT mod_revision AS stale FROM get('/cas') \gset
SELECT is(put_if('/cas', '2', 0), false, 'which fails on a present key');
SELECT is(put_if('/cas', '2', :stale), true, 'put_if succeeds with the key''s mod_revision');
SELECT is(put_if('/cas', '3', :stale), false, 'once');
SELECT is(delete_if('/cas', :stale), false, 'delete_if fails with an old mod_revision');
SELECT is(delete_if('/cas', 0), false, 'and with 0 on a present key');
SELECT is(delete_if('/cas', mod_revision), true, 'and succeeds with the present one') FROM get('/cas');
SELECT is(put_if('/cas', '4', revision()), false, 'a deleted key does not match the revision of its delete');
SELECT is(put_if('/cas', '5', 0), true, 'it is absent');
SELECT emits('put /cas=1 | put /cas=2 | delete /cas | put /cas=5', 'a failed compare changes nothing');

SELECT mod_revision AS committed FROM get('/cas') \gset
BEGIN;
SELECT put('/cas', 'mine'), put('/cas/new', 'mine');
SELECT is(put_if('/cas', 'lost', :committed), false, 'the caller''s own put outdates the mod_revision');
SELECT is(put_if('/cas/new', 'lost', 0), false, 'the caller''s own new key is present');
SELECT delete('/cas');
SELECT is(put_if('/cas', 'again', 0), true, 'the caller''s own delete makes a key absent');
COMMIT;
SELECT emits('put /cas=again, put /cas/new=mine', 'and the transaction has its net effect');

-- for_update

BEGIN;
SELECT is(listing(e), '/a=1', 'for_update reads a present key') FROM get('/a', for_update => true) e;
SELECT is(listing(e), '', 'and no row for an absent one') FROM get('/none', for_update => true) e;
SELECT is(listing(e), '', 'which stays absent') FROM range('/none') e;
SELECT is(delete('/none'), false, 'for delete too');
COMMIT;
SELECT emits('', 'locking is no event');

CREATE TABLE ledger (note text);
BEGIN;
SELECT FROM get('/none', for_update => true);
SELECT put('/none', 'now');
INSERT INTO ledger VALUES ('created');
COMMIT;
SELECT emits('put /none=now', 'a locked key can be written along with an ordinary table');

-- Writes from other code

CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM put('/ledger', NEW.note);
    RETURN NULL;
END $$;
CREATE CONSTRAINT TRIGGER announce AFTER INSERT ON ledger INITIALLY DEFERRED
FOR EACH ROW EXECUTE FUNCTION announce();
INSERT INTO ledger VALUES ('deferred');
SELECT emits('put /ledger=deferred', 'a put from a deferred trigger is part of the commit');

SET session_replication_role = replica;
SELECT put('/a', 'replica');
RESET session_replication_role;
SELECT emits('put /a=replica', 'put does not depend on session_replication_role');

-- Storage

CREATE FUNCTION toast_bytes() RETURNS bigint RETURN
    (SELECT pg_relation_size(reltoastrelid) FROM pg_class WHERE oid = 'etcdwatch.stored_history'::regclass);
SELECT toast_bytes() AS toast_before \gset
SELECT count(put('/registry/pods/default/a-name-of-the-usual-length-' || i, value))
FROM generate_series(1, 200) AS i,
     (SELECT string_agg(md5(n::text), '') AS value FROM generate_series(1, 100) AS n) AS page;
SELECT is(toast_bytes(), :toast_before::bigint, 'a key and a value of 3 kB stay in their row');

SELECT finish();
