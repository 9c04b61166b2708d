-- watch, parameter by parameter.
\ir harness.psql

SELECT revision() AS r0 \gset
SELECT put('/w/b', '1'), put('/w/a', '1'), put('/w', '1');
SELECT revision() AS r1 \gset
SELECT put('/w/a', '2'), delete('/w/b'), put('/w/c', '2');
SELECT revision() AS r2 \gset
SELECT put('/w/a', '3');
SELECT revision() AS r3 \gset
SELECT put('/x', '4');
SELECT revision() AS r4 \gset

CREATE FUNCTION progress(revision bigint, more boolean, key text = NULL) RETURNS event
RETURN (revision, 'progress', key, NULL, NULL, NULL, NULL, NULL, more)::event;

CREATE FUNCTION second_of(event, event) RETURNS event RETURN $2;
CREATE AGGREGATE last_row(event) (sfunc = second_of, stype = event);

-- Which events

SELECT is(story(e), 'put /w/a=1, put /w/b=1 | put /w/a=2, delete /w/b, put /w/c=2 | put /w/a=3',
          'events come by revision, then by key')
FROM watch('/w/', :r0) e;
SELECT is(story(e), 'put /w/a=3', 'after_revision is exclusive') FROM watch('/w/', :r2) e;
SELECT is(story(e), 'put /x=4', '0 is a cursor until the first compaction') FROM watch('/x', 0) e;
SELECT is(story(e), 'put /w=1', 'exact matches one key') FROM watch('/w', :r0, exact => true) e;
SELECT is(story(e), 'put /w/b=1 | delete /w/b, put /w/c=2', 'from_key is inclusive')
FROM watch('/w/', :r0, from_key => '/w/b') e;
SELECT is(story(e), 'put /w=1, put /w/a=1 | put /w/a=2 | put /w/a=3', 'to_key is exclusive')
FROM watch('', :r0, to_key => '/w/b') e;
SELECT is(story(e), '', 'bounds narrow an exact watch too')
FROM watch('/w', :r0, exact => true, from_key => '/w/') e;
SELECT is(story(e), '', 'the prefix is no pattern') FROM watch('/_', :r0) e;

-- What they hold

SELECT results_eq(
    format($$SELECT revision, value, prev_value, create_revision, version, lease
             FROM watch('/w/a', %s, with_prev => true) WHERE type = 'put'$$, :r0),
    format($$VALUES (%1$s, '1', NULL, %1$s, 1::bigint, NULL::bigint),
                    (%2$s, '2', '1', %1$s, 2, NULL), (%3$s, '3', '2', %1$s, 3, NULL)$$, :r1, :r2, :r3),
    'a put holds the entry, and with_prev the value before it');
SELECT is((SELECT (revision, value, prev_value, lease)
           FROM watch('/w/b', :r1, with_prev => true) WHERE type = 'delete'),
          (:r2, NULL::text, '1'::text, NULL::bigint), 'a delete has a prev_value, but no value or lease');
SELECT is(count(prev_value), 0::bigint, 'prev_value is NULL without with_prev') FROM watch('', :r0);

-- The progress row

SELECT is(last_row(e), progress(:r4, false), 'the last row is progress, past changes that did not match')
FROM watch('/w/', :r0) e;
SELECT is(count(*), 1::bigint, 'there is only one') FROM watch('/w/', :r0) WHERE type = 'progress';
SELECT is(array_agg(e), ARRAY[progress(:r4, false)], 'a quiet prefix gets it alone')
FROM watch('/quiet/', :r0) e;
SELECT is(array_agg(e), ARRAY[progress(:r4, false)], 'so does a watcher that has caught up')
FROM watch('', :r4) e;

-- Limits end a batch between revisions

SELECT is((story(e), last_row(e)), ('put /w/a=1, put /w/b=1'::text, progress(:r1, true)), description)
FROM (VALUES (1, 1000, 'max_events does not split a revision'),
             (2, 1000, 'a batch ends at a boundary that is exactly at max_events'),
             (1000, 1, 'max_bytes does not split a revision')) AS cases (events, bytes, description),
     watch('/w/', :r0, max_events => events, max_bytes => bytes) e
GROUP BY description;
SELECT is((count(*), last_row(e)), (6::bigint, progress(:r2, true)),
          'a batch ends at the first boundary past max_events')
FROM watch('/w/', :r0, max_events => 3) e;
SELECT is(last_row(e), progress(:r4, false), 'the largest limits are no limits')
FROM watch('', :r0, '0', 9223372036854775807, 9223372036854775807) e;

-- split

SELECT is((story(e), last_row(e)), ('put /w/a=2, delete /w/b'::text, progress(:r2, true, '/w/b')),
          'split stops inside a revision, and names it and its last key')
FROM watch('/w/', :r1, max_events => 2, split => true) e;
SELECT is(story(e), 'put /w/c=2 | put /w/a=3', 'after_key resumes it, and does not bound later revisions')
FROM watch('/w/', :r2, split => true, after_key => '/w/b') e;
SELECT is((story(e), last_row(e)), ('put /w/a=2'::text, progress(:r2, true, '/w/a')),
          'split delivers one event even if that is past max_bytes')
FROM watch('/w/', :r1, max_bytes => 1, split => true) e;
SELECT is(last_row(e), progress(:r4, false), 'the progress row has no key after a whole revision')
FROM watch('/w/', :r1, split => true) e;

-- timeout

SELECT is(story(e), 'put /w/a=3', 'a watch with events to give does not wait')
FROM watch('/w/', :r2, '1 hour') e;
SELECT is(array_agg(e), ARRAY[progress(:r4, false)], 'a timeout gives the progress row')
FROM watch('/w/', :r3, '10 ms') e;
SELECT raises(format($$SELECT watch('', %s, '10 ms')$$, :r4 + 1), 'WL002',
              'a future revision is refused once the timeout has passed');

-- Catching up, over small transactions and one that is far larger than work_mem

SET synchronous_commit = off;
DO $$
BEGIN
    FOR n IN 1..1000 LOOP
        PERFORM put('/many/' || (n + i) % 50, n::text) FROM generate_series(0, n % 3) i;
        COMMIT;
    END LOOP;
END $$;
SELECT revision() AS before_large \gset
SET work_mem = '64kB';
SELECT count(put('/many/' || n, repeat('x', 100))) FROM generate_series(1, 20000) n;
RESET work_mem;
SELECT revision() AS large \gset
SELECT put('/many/1', 'last');

CREATE TABLE whole AS
SELECT * FROM catch_up('/many/', :r4, 1000000, 1000000000) WITH ORDINALITY WHERE type <> 'progress';
SELECT is(count(*), 22001::bigint, 'a watcher far behind gets every event') FROM whole;
SELECT is(array_agg(ordinality ORDER BY revision, key), array_agg(ordinality ORDER BY ordinality), 'in order')
FROM whole;
SELECT is(count(*), 20000::bigint, 'a large transaction is one revision') FROM whole WHERE revision = :large;
SELECT is(count(*), 20001::bigint, 'which without split comes in one batch')
FROM watch('/many/', :before_large, max_events => 10);
SELECT is(count(*), 11::bigint, 'and with split is held to max_events')
FROM watch('/many/', :before_large, max_events => 10, split => true);
SELECT ok(sum(length(value)) BETWEEN 5000 AND 10100, 'and to max_bytes')
FROM watch('/many/', :before_large, max_bytes => 10000, split => true);

SELECT is((SELECT md5(string_agg((revision, key, value, prev_value, version)::text, ''))
           FROM catch_up('/many/', :r4, events, bytes, split) WHERE type <> 'progress'),
          (SELECT md5(string_agg((revision, key, value, prev_value, version)::text, '' ORDER BY ordinality))
           FROM whole),
          format('batches of %s events or %s bytes, split %s, join up to the same', events, bytes, split))
FROM (VALUES (1, 100000, false), (7, 100000, true), (1000, 5000, true)) AS cases (events, bytes, split);

SELECT events_scanned AS scanned, events_delivered AS delivered FROM status \gset
SELECT count(*) FROM catch_up('/many/', :r4, 1000, split => true);
SELECT is(events_delivered - :delivered, 22001::bigint, 'events_delivered leaves out progress rows') FROM status;
SELECT is(events_scanned - :scanned, 22001::bigint, 'catching up reads each event once') FROM status;

SELECT revision() AS head, events_from_memory AS from_memory FROM status \gset
SELECT put('/near', '1');
SELECT count(*) FROM watch('/near', :head);
SELECT is(events_from_memory - :from_memory, 1::bigint, 'a watcher near the head is served from memory')
FROM status;
SELECT is((watchers, (SELECT count(*) FROM watchers))::text, '(0,0)', 'nothing is kept between calls')
FROM status;

-- Subscriptions; test/t covers the notifications themselves

SELECT subscribe('Config changes', '/w/'), subscribe('everything', '');
BEGIN;
SELECT subscribe('undone', '/w/'), unsubscribe('everything');
ROLLBACK;
SELECT bag_eq('SELECT channel::text, prefix, owner::text FROM subscriptions',
              $$VALUES ('Config changes', '/w/', current_user::regrole::text),
                       ('everything', '', current_user::regrole::text)$$,
              'subscriptions are listed, and follow the transaction');
SELECT unsubscribe('everything');
SELECT is(array_agg(channel::text), '{Config changes}', 'unsubscribe removes one') FROM subscriptions;

SELECT finish();
