--
-- Two workers register, one leads, and its lease runs out in mid-transaction.
--
SET search_path = public, etcdwatch;

CREATE TABLE workers (name text PRIMARY KEY, lease bigint);
CREATE TABLE jobs (id int PRIMARY KEY, done_by text);
INSERT INTO jobs VALUES (1), (2);
SELECT track('workers', '/workers/', '{name}', lease_column => 'lease');
SELECT revision() AS start \gset

INSERT INTO workers VALUES ('red', lease_grant('1 hour', 1)), ('blue', lease_grant('1 day', 2));
SELECT try_lock('/leader', 1, 'red') AS red \gset
SELECT try_lock('/leader', 2, 'blue') IS NULL AS blue_lost;
SELECT lease, value FROM holder('/leader');
UPDATE jobs SET done_by = 'red' WHERE id = 1 AND fence('/leader', :red);

-- The leader stalls past its lease, so its commit fails.
BEGIN;
UPDATE jobs SET done_by = 'red' WHERE id = 2 AND fence('/leader', :red);
SELECT inject.advance_clock('2 hours');
COMMIT;
\echo :SQLSTATE
SELECT lease_renew(1);

-- The other worker waits for the lock and takes over.
CALL lock('/leader', 2, value => 'blue') \gset
SELECT :token > :red AS higher_token;
UPDATE jobs SET done_by = 'blue' WHERE id = 2 AND fence('/leader', :token);
SELECT * FROM jobs ORDER BY id;
TABLE workers;
SELECT dense_rank() OVER (ORDER BY revision) AS nth, type, key, value, lease
FROM watch('', :start) WHERE type <> 'progress';

-- What a caller can get wrong.
SELECT lease_grant('10 ms');
SELECT lease_grant('10', 2);
SELECT put('/leader', 'me');
SELECT put('/plain', '');
SELECT try_lock('/plain', 2);

INSERT INTO workers VALUES ('green', 404);
\echo :SQLSTATE

BEGIN;
CALL lock('/other', 2);
\echo :SQLSTATE
ROLLBACK;

BEGIN;
SELECT fence('/leader', :token);
PREPARE TRANSACTION 'fenced';
\echo :SQLSTATE

-- The procedure's errors, which pgTAP cannot catch: it may not commit inside a handler.
\set VERBOSITY sqlstate
CALL lock(NULL, 2);
CALL lock('/other', NULL);
CALL lock('/other', 2, value => NULL);
CALL lock('', 2);
CALL lock(repeat('k', 2001), 2);
CALL lock('/other', 2, '-1 s');
CALL lock('/other', 404);
CALL lock('/plain', 2);
CALL lock('/workers/blue', 2);

-- It needs write on the name, and a lease of the caller's.
CREATE ROLE regress_election_stranger;
SELECT grant_prefix('public', '/open/', 'write');
SET ROLE regress_election_stranger;
SELECT lease_grant('1 day', 3);
CALL lock('/leader', 3);
CALL lock('/open/lock', 2);
RESET ROLE;
SELECT lease_revoke(3);
DROP ROLE regress_election_stranger;
