-- A grant covers what its giver meant, and costs only its holder.
\ir harness.psql

CREATE ROLE regress_grants_web;
CREATE ROLE regress_grants_group;
CREATE ROLE regress_grants_bystander;

CREATE TABLE t (tenant text, region text, id text, PRIMARY KEY (tenant, region, id));
SELECT track('t', '/t/');
SELECT raises(format($$SELECT grant_prefix('regress_grants_web', %L, 'read')$$, prefix), code,
              'a grant on ' || prefix || ' gives ' || code)
FROM (VALUES ('/t/', 'ok'), ('/t/acme', '22023'), ('/t/acme/', 'ok'), ('/t/acme/eu', '22023'),
             ('/t/acme/eu/', 'ok'), ('/t/acme/eu/job-', 'ok')) AS cases (prefix, code);

CREATE TABLE rekeyed (name text PRIMARY KEY, id int NOT NULL);
SELECT track('rekeyed', '/r/'), grant_prefix('regress_grants_web', '/r/acme', 'read');
SELECT track('rekeyed', key_columns => '{name,id}');
SELECT results_eq('SELECT * FROM verify()', $$VALUES ('/r/acme', 'a grant ends inside a key column')$$,
                  'verify lists a stored grant that covers more than one tenant');
SELECT revoke_prefix('regress_grants_web', '/r/acme');
SELECT is_empty('SELECT * FROM verify()', 'which can be revoked');

-- The cache of a backend

SELECT count(grant_prefix('regress_grants_web', '/t/' || n || repeat('x', 1900) || '/', 'read'))
FROM generate_series(1, 2000) n \gset
SELECT format('CREATE TABLE wide (k int PRIMARY KEY, %s)', string_agg(repeat('c', 59) || n || ' int', ', '))
FROM generate_series(1, 300) n \gexec
\o /dev/null
SELECT track('wide');
SELECT format('SELECT FROM track(''wide'', exclude_columns => %L)', ARRAY[repeat('c', 59) || n])
FROM generate_series(1, 60) n \gexec
\o
SELECT grant_prefix('regress_grants_group', '/shared/', 'read');

SET ROLE regress_grants_bystander;
SELECT raises($$SELECT get('/shared/a')$$, '42501');
RESET ROLE;
SELECT cmp_ok(sum(total_bytes), '<', 1e6, 'a backend holds neither the grants of other roles nor the past columns of their tables')
FROM pg_backend_memory_contexts WHERE name LIKE 'etcdwatch%';

GRANT regress_grants_group TO regress_grants_bystander;
SET ROLE regress_grants_bystander;
SELECT raises($$SELECT get('/shared/a')$$, 'ok', 'joining a group brings its grants at once');
SET ROLE regress_grants_web;
SELECT raises($$SELECT get('/shared/a')$$, '42501', 'they do not pass to the session''s next role');
RESET ROLE;
REVOKE regress_grants_group FROM regress_grants_bystander;
SET ROLE regress_grants_bystander;
SELECT raises($$SELECT get('/shared/a')$$, '42501', 'leaving it takes them away at once');
RESET ROLE;

DROP ROLE regress_grants_web, regress_grants_group, regress_grants_bystander;
SELECT finish();
