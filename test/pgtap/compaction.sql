-- compact, and the reclaiming of space.
\ir harness.psql

-- Whether any of the extension's tables still has a row that holds this text.
CREATE FUNCTION is_stored(needle text) RETURNS boolean
RETURN EXISTS (SELECT FROM dump_rows() WHERE fields::text ~ needle);

SELECT is(compacted_revision(), 0::bigint, 'nothing is compacted at first');

SELECT put('/still', 'untouched'), put('/k', 'superseded'), put('/departed', '');
SELECT revision() AS r0 \gset
SELECT put('/k', 'first'), delete('/departed');
SELECT revision() AS r1 \gset
SELECT delete('/k');
SELECT revision() AS r2 \gset
SELECT put('/k', 'second');
SELECT revision() AS r3 \gset
SELECT ok(is_stored('superseded') AND is_stored('departed'), 'history keeps old values and deleted keys');

BEGIN;
SELECT compact(:r2);
ROLLBACK;
SELECT is(compacted_revision(), 0::bigint, 'a compaction that rolls back changes nothing');

SELECT compact(:r0 - 1000000000);
SELECT lives_ok($$SELECT watch('', compacted_revision())$$, 'the floor is a cursor even if compact named no revision');

SELECT compact(:r1);
SELECT is(compacted_revision(), :r1, 'compacted_revision tells the floor');
SELECT is(compacted_revision, :r1, 'so does status') FROM status;
SELECT is(revision(), :r3, 'compacting takes no revision');

SELECT raises(format(statement, :r0), 'WL001', description)
FROM (VALUES ($$SELECT get('/still', %s)$$, 'get is refused below the floor, even for an unchanged key'),
             ($$SELECT range('/none', %s)$$, 'range is refused below the floor, even if empty'),
             ($$SELECT watch('/none', %s)$$, 'watch is refused below the floor, even if quiet'),
             ($$SELECT watch('', 0)$$, '0 is no longer a cursor')) AS cases (statement, description);
SELECT raises(format($$SELECT watch('', %s, split => true, after_key => '/departed')$$, :r1), 'WL001',
              'an unfinished revision must be above the floor');

CREATE FUNCTION compaction_detail() RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    detail text;
BEGIN
    PERFORM watch('', 0);
    RETURN NULL;
EXCEPTION WHEN SQLSTATE 'WL001' THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
    RETURN detail;
END $$;
SELECT matches(compaction_detail(), :'r1', 'the detail names the oldest usable revision');

SELECT eventually($$NOT is_stored('superseded')$$, 'the worker removes superseded values');
SELECT is(listing(e), '/k=first, /still=untouched', 'range works at the floor') FROM range('', :r1) e;
SELECT is((create_revision, mod_revision, version), (:r0, :r1, 2::bigint),
          'an entry keeps numbers that lie below the floor')
FROM get('/k', :r1);
SELECT is(story(e), 'delete /k | put /k=second', 'watch works from the floor') FROM watch('', :r1) e;
SELECT is(array_agg(prev_value), '{first,NULL,NULL}', 'prev_value included')
FROM watch('', :r1, with_prev => true);
SELECT isnt(revision_time(:r1), NULL, 'the floor still has a time');

SELECT compact(:r2);
SELECT eventually($$NOT is_stored('departed')$$, 'the worker removes deleted keys');
SELECT is(listing(e), '/still=untouched', 'compacting at a delete does not bring the key back')
FROM range('', :r2) e;
SELECT is(array_agg((type, version, prev_value)::text), '{"(put,1,)","(progress,,)"}',
          'and the next put starts at version 1')
FROM watch('/k', :r2, with_prev => true);

SELECT compact(:r0), compact(0);
SELECT is(compacted_revision(), :r2, 'compacting to an older revision changes nothing');
SELECT raises(format('SELECT compact(%s)', :r3 + 1), 'WL002', 'compacting to a future one is refused');

-- A quiet watcher moves with the head

SELECT put('/busy', '1');
SELECT revision AS quiet FROM watch('/quiet', :r3) \gset
SELECT compact(revision());
SELECT lives_ok(format($$SELECT watch('/quiet', %s)$$, :quiet), 'a quiet watcher is not overtaken');

-- Current values stay, those of a large transaction too

SET work_mem = '64kB';
SELECT count(put('/many/' || n, 'outdated')) FROM generate_series(1, 12000) n;
SELECT revision() AS large \gset
SELECT count(put('/many/' || n, 'current')) FROM generate_series(1, 12000, 2) n;
SELECT count(delete('/many/' || n)) FROM generate_series(4, 12000, 2) n;
SELECT put('/many/2', 'current');
RESET work_mem;
CREATE TABLE before_compaction AS SELECT * FROM range();
SELECT compact(revision());
SELECT eventually($$NOT is_stored('outdated')$$, 'the worker gets through many batches');
SELECT bag_eq('SELECT * FROM range()', 'TABLE before_compaction', 'no current entry is removed or changed');
SELECT is(put_if('/still', 'touched', :r0), true, 'put_if compares with a mod_revision below the floor');
SELECT is((SELECT (prev_value, version) FROM watch('/still', compacted_revision(), with_prev => true) LIMIT 1),
          ('untouched'::text, 2::bigint), 'and its event follows on from the kept value');

SELECT put('/floor', '');
SELECT delete('/floor');
SELECT compact(revision());
SELECT eventually('history_bytes = 0 FROM status', 'history is reclaimed up to a delete');
SELECT is(story(e), 'delete /floor', 'at which a watch can still start')
FROM watch('/floor', start_revision => compacted_revision()) e;

SELECT finish();
