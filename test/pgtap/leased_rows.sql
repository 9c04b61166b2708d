-- Rows that hang on a lease, and rows that cannot be deleted when it ends.
\ir harness.psql

CREATE TABLE t (k int PRIMARY KEY, lease bigint);
SELECT lease_grant('1 year', 1), lease_grant('1 year', 2);
INSERT INTO t VALUES (1, 1), (2, 1), (3, NULL);
SELECT track('t', '/t/', '{k}', lease_column => 'lease');
SELECT is(array_agg(lease), '{1,1,NULL}', 'track attaches the existing rows') FROM range('/t/');

CALL skip_events();
UPDATE t SET lease = 2 WHERE k = 2;
SELECT emits('put /t/2={k: 2}', 'a change of the lease alone is an event');
SELECT put('/a', '', 1);
SELECT is(array_agg(key ORDER BY key), '{/a,/t/1}', 'lease_keys lists rows and put keys') FROM lease_keys(1) key;

CALL skip_events();
SELECT lease_revoke(1);
SELECT emits('delete /a, delete /t/1', 'a revoke deletes rows and put keys in one revision');
SELECT is(array_agg(k ORDER BY k), '{2,3}', 'the row itself is gone') FROM t;
SELECT is(array_agg(lease), '{1}', 'its event names the lease') FROM watch('/t/1', 0) WHERE type = 'delete';

BEGIN;
INSERT INTO t VALUES (4, 2);
UPDATE t SET lease = NULL WHERE k = 2;
SELECT lease_revoke(2);
COMMIT;
SELECT emits('put /t/2={k: 2}', 'a revoke goes by the rows as its own transaction left them');

CREATE TABLE node (k int PRIMARY KEY, parent int REFERENCES node INITIALLY DEFERRED);
INSERT INTO t VALUES (4, lease_grant('1 year', 2));
BEGIN;
INSERT INTO node VALUES (1, 2);
SELECT lease_revoke(2);
INSERT INTO node VALUES (2, 3);
INSERT INTO node VALUES (3, NULL);
COMMIT;
SELECT emits('put /t/4={k: 4} | delete /t/4', 'a revoke leaves the caller''s constraints deferred');

-- Expiry

CREATE TABLE child (k int PRIMARY KEY REFERENCES t ON DELETE CASCADE);
CREATE TABLE parts (k text, n int, lease bigint, PRIMARY KEY (k, n)) PARTITION BY HASH (n);
CREATE TABLE part0 PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE part1 PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER 1);
SELECT track('child', '/child/'), track('parts', '/parts/', lease_column => 'lease');
SELECT lease_grant('1 hour', 3);
INSERT INTO t VALUES (5, 3);
INSERT INTO child VALUES (5);
INSERT INTO parts VALUES ('a/%', 1, 3), ('b', 3, 3);
ALTER TABLE parts RENAME lease TO "Held by";
CALL skip_events();
SELECT inject.advance_clock('2 hours');
SELECT eventually('NOT EXISTS (SELECT FROM leases)', 'the lease expires');
SELECT emits('delete /child/5, delete /parts/a%2F%25/1, delete /parts/b/3, delete /t/5',
             'rows of several tables and partitions go in one revision, with their cascades');

-- Rows that resist

CREATE TABLE referrer (k int REFERENCES t);
CREATE TABLE deferred_referrer (k int REFERENCES t INITIALLY DEFERRED);
CREATE TABLE obstacle (k int, kind text);
CREATE FUNCTION resist() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    CASE (SELECT kind FROM public.obstacle WHERE k = OLD.k)
        WHEN 'fail' THEN RAISE 'not this row';
        WHEN 'skip' THEN RETURN NULL;
        ELSE RETURN OLD;
    END CASE;
END $$;
CREATE TRIGGER resist BEFORE DELETE ON t FOR EACH ROW EXECUTE FUNCTION resist();

SELECT lease_grant('1 hour', n), put('/key/' || n, '', n), try_lock('/lock/' || n, n)
FROM generate_series(11, 15) n;
INSERT INTO t SELECT n, n FROM generate_series(11, 15) n;
INSERT INTO referrer VALUES (11);
INSERT INTO deferred_referrer VALUES (12);
INSERT INTO obstacle VALUES (13, 'fail'), (14, 'skip');

SELECT raises('SELECT lease_revoke(11)', '23503', 'a revoke reports the foreign key that stops it');
SELECT is(lease_renew(11), '1 hour', 'and the lease lives on');

SELECT inject.advance_clock('2 hours');
SELECT eventually('NOT EXISTS (SELECT FROM leases WHERE id = 15)', 'rows that resist do not stop other leases');
SELECT eventually('count(last_error) = 4 FROM leases',
                  'a foreign key, a deferred one, and a trigger that fails or skips are each reported');
SELECT alike(last_error, '%not this row%', 'last_error gives the reason') FROM leases WHERE id = 13;
SELECT eventually($$NOT EXISTS (SELECT FROM range() WHERE key ~ '^/(key|lock)/')$$,
                  'the put keys and locks of those leases still go');
SELECT is(array_agg(k ORDER BY k), '{11,12,13,14}', 'their rows stay') FROM t WHERE lease IS NOT NULL;
SELECT is(overdue_leases::int, 4, 'status counts them as overdue') FROM status;
SELECT raises('SELECT lease_renew(11)', 'WL003', 'such a lease is not revived');

DELETE FROM referrer;
DELETE FROM deferred_referrer;
DELETE FROM obstacle;
SELECT inject.advance_clock('1 hour');
SELECT eventually('NOT EXISTS (SELECT FROM leases)', 'they are retried once the way is clear');
SELECT is(array_agg(k ORDER BY k), '{2,3}', 'and the rows go') FROM t;

-- Letting go of the lease column

SELECT lease_grant('1 hour', 20);
INSERT INTO t VALUES (20, 20);
CALL skip_events();
SELECT track('t', lease_column => '');
SELECT emits('put /t/20={k: 20}', 'an empty lease_column detaches the rows');
SELECT is(lease_column, NULL, 'and is cleared') FROM tracked WHERE tbl = 't'::regclass;
INSERT INTO parts VALUES ('untracked', 1, 20);
SELECT untrack('parts');
SELECT lease_revoke(20);
SELECT is((SELECT count(*) FROM t WHERE k = 20) + (SELECT count(*) FROM parts), 2::bigint,
          'rows that were detached or untracked outlive the lease');

ALTER TABLE t ADD held_by bigint;
SELECT lease_grant('1 hour', 21);
UPDATE t SET held_by = CASE k WHEN 20 THEN 21 END;
SELECT track('t', lease_column => 'held_by');
CALL skip_events();
ALTER TABLE t DROP held_by;
SELECT lease_revoke(21);
SELECT emits('put /t/20={k: 20}', 'dropping the lease column detaches its rows too');

SELECT finish();
