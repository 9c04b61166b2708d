-- Consumers that lag at random behind compaction get what a prompt watcher got.
\ir harness.psql

SET synchronous_commit = off;
SELECT setseed(0.3);

CREATE TABLE watched (LIKE event);
CREATE TABLE consumed (name text, LIKE event);
SELECT count(consumer_create('c' || i, ARRAY[format('/%s/', i), format('/%s/1', i + 1)]))
FROM generate_series(0, 4) i;

CREATE FUNCTION take(consumer text, max_events bigint) RETURNS boolean
BEGIN ATOMIC
    WITH batch AS (SELECT * FROM consumer_next(consumer, max_events => max_events, with_prev => true)),
         stored AS (INSERT INTO consumed SELECT consumer, * FROM batch WHERE type <> 'progress')
    SELECT more FROM batch, consumer_ack(consumer, revision, key) WHERE type = 'progress';
END;

CREATE FUNCTION change(prefix text, dice float8) RETURNS bigint
RETURN CASE WHEN dice < 0.02 THEN (SELECT count(put(prefix || n, dice::text)) FROM generate_series(1, 1200) n)
            WHEN dice < 0.05 THEN delete_prefix(prefix)
            WHEN dice < 0.30 THEN delete(prefix || floor(random() * 20))::int
            ELSE (SELECT count(put(prefix || floor(random() * 20), dice::text)) FROM generate_series(1, 3)) END;

-- The worker reclaims meanwhile, and has time to reach the holds in each pause.
DO $$
DECLARE
    cursor bigint;
BEGIN
    FOR round IN 1..250 LOOP
        cursor := revision();
        PERFORM change(format('/%s/', floor(random() * random() * 8)), random());
        COMMIT;
        INSERT INTO watched SELECT * FROM watch('', cursor, with_prev => true) WHERE type <> 'progress';
        PERFORM compact(revision()), take('c' || floor(random() * 5), 1 + floor(random() ^ 2 * 600)::int);
        COMMIT;
        PERFORM pg_sleep(0.004);
    END LOOP;
    WHILE bool_or(take(name, 1000)) FROM consumers LOOP
        COMMIT;
    END LOOP;
END $$;

SELECT cmp_ok(count(*), '>', 2000::bigint, 'there were changes to consume') FROM consumed;
SELECT bag_eq('TABLE consumed',
              $$SELECT name, watched.* FROM consumers, watched WHERE key ^@ ANY (prefixes)$$,
              'each consumer got each of its changes once, with the value before');
SELECT eventually('history_bytes = 0 FROM status', 'and then nothing is held');

SELECT finish();
