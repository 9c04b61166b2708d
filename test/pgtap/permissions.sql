-- Who may do what: every function and view against every kind of role.
\ir harness.psql

CREATE ROLE regress_perm_dbowner;
CREATE ROLE regress_perm_owner;     -- of the tables
CREATE ROLE regress_perm_reader;    -- may SELECT them whole
CREATE ROLE regress_perm_columns;   -- may SELECT k and v
CREATE ROLE regress_perm_subject;   -- may SELECT them whole, under row security
CREATE ROLE regress_perm_watcher;   -- was granted read on /app/
CREATE ROLE regress_perm_writer;    -- was granted write on /app/
CREATE ROLE regress_perm_member IN ROLE regress_perm_writer;
CREATE ROLE regress_perm_monitor IN ROLE pg_monitor;
CREATE ROLE regress_perm_stranger;
ALTER ROLE regress_perm_reader BYPASSRLS;
ALTER DATABASE :"DBNAME" OWNER TO regress_perm_dbowner;

-- The roles for which a statement works.  Any error but 42501 shows in the result.
CREATE FUNCTION allowed(statement text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    short_name text;
    results text[] = '{}';
BEGIN
    FOREACH short_name IN ARRAY
        '{dbowner,owner,reader,columns,subject,watcher,writer,member,monitor,stranger}'::text[]
    LOOP
        PERFORM set_config('role', 'regress_perm_' || short_name, true);
        results := results || (SELECT CASE code WHEN 'ok' THEN short_name WHEN '42501' THEN NULL
                                                ELSE short_name || ':' || code END
                               FROM outcome(statement) code);
        RESET ROLE;
    END LOOP;
    RETURN array_to_string(results, ' ');
END $$;

-- Passes for the roles that see a row of the query.
CREATE FUNCTION sees(query text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    seen boolean;
BEGIN
    EXECUTE format('SELECT EXISTS (%s)', query) INTO seen;
    IF NOT seen THEN
        RAISE insufficient_privilege;
    END IF;
END $$;

CREATE TABLE wide (k int PRIMARY KEY, v text, secret text);
CREATE TABLE narrow (LIKE wide INCLUDING ALL);
CREATE TABLE secret_key (k int, v text, secret text PRIMARY KEY);
CREATE TYPE state AS ENUM ('initial');
CREATE TABLE secured (k text, n int, v state, PRIMARY KEY (k, n));
CREATE TABLE untracked (LIKE wide INCLUDING ALL);
SELECT format('ALTER TABLE %s OWNER TO regress_perm_owner', tbl),
       format('GRANT SELECT ON %s TO regress_perm_reader, regress_perm_subject', tbl),
       format('GRANT SELECT (k, v) ON %s TO regress_perm_columns', tbl)
FROM unnest('{wide,narrow,secret_key,secured,untracked}'::text[]) tbl \gexec
ALTER TABLE secured ENABLE ROW LEVEL SECURITY;
CREATE POLICY everything ON secured USING (true);
INSERT INTO secured VALUES ('acme', 1, 'initial'), ('zenith', 1, 'initial');
SELECT track('wide', '/t/wide/'), track('narrow', '/t/narrow/', '{v}'), track('secured', '/secured/'),
       track('secret_key', '/secret_key/', '{v}');

SELECT grant_prefix('regress_perm_watcher', '/app/', 'read'), grant_prefix('regress_perm_writer', '/app/', 'write');
SET ROLE regress_perm_writer;
SELECT lease_grant('1 day', 1), put('/app/k', 'v', 1), subscribe('app', '/app/');
SELECT try_lock('/app/lock', 1) AS token \gset
RESET ROLE;

-- Reading

SELECT is(allowed(format(call, prefix)), roles, format(call, prefix) || ': ' || reason)
FROM (VALUES ('/t/wide/', 'owner reader subject', 'every tracked column must be readable'),
             ('/t/narrow/', 'owner reader columns subject', 'the others do not matter'),
             ('/secret_key/', 'owner reader subject', 'the key columns do'),
             ('/secured/', 'owner reader', 'row security shuts out its subjects, whatever the policy'),
             ('/app/', 'dbowner watcher writer member', 'other keys need a grant'),
             ('/other/', 'dbowner', 'also where there is no key')) AS cases (prefix, roles, reason),
     unnest(ARRAY[$$SELECT get(%L || 1)$$, $$SELECT get(%L || 1, revision())$$, 'SELECT range(%L)',
                  'SELECT range(%L, keys_only => true)', 'SELECT watch(%L, revision())',
                  $$SELECT subscribe('mine', %L)$$]) call;

SELECT is(allowed(statement), roles, description)
FROM (VALUES
    ('SELECT range()', '', 'a request that reaches beyond one''s rights is refused, not filtered'),
    ($$SELECT watch('/t/', revision())$$, '', 'even where only tables have keys'),
    ($$SELECT range('/app')$$, 'dbowner', 'a prefix just above a grant is beyond it'),
    ($$SELECT range(from_key => '/app/a', to_key => '/app0')$$, 'dbowner watcher writer member',
     'bounds inside a grant are within it'),
    ($$SELECT range(from_key => '/app/a', to_key => '/app1')$$, 'dbowner', 'and not one byte further'),
    ($$SELECT range(from_key => '/app/a')$$, '', 'nor without an upper bound'),
    ($$SELECT holder('/app/lock')$$, 'dbowner watcher writer member', 'holder needs read'),
    (format($$SELECT fence('/app/lock', %s)$$, :token), 'dbowner watcher writer member', 'so does fence')
) AS cases (statement, roles, description);

\set everyone 'dbowner owner reader columns subject watcher writer member monitor stranger'
SELECT is(allowed(statement), :'everyone', 'anyone may ' || statement)
FROM unnest(ARRAY['SELECT revision()', 'SELECT compacted_revision()', 'SELECT revision_time(revision())',
                  $$SELECT lease_grant('10')$$]) statement;

-- Writing

SELECT is(allowed(format(call, prefix)), roles, format(call, prefix) || ' needs write')
FROM (VALUES ('/app/new', 'dbowner writer member'), ('/other/new', 'dbowner')) AS cases (prefix, roles),
     unnest(ARRAY[$$SELECT put(%L, '')$$, 'SELECT delete(%L)', 'SELECT delete_prefix(%L)',
                  $$SELECT put_if(%L, '', 1)$$, 'SELECT delete_if(%L, 1)', 'SELECT get(%L, for_update => true)',
                  $$SELECT try_lock(%L, lease_grant('1 day'))$$, $$SELECT unlock(%L, lease_grant('1 day'))$$]) call;
SELECT is(allowed($$SELECT delete_prefix('/ot')$$), 'dbowner', 'delete_prefix needs write on all of its range');

GRANT INSERT ON wide TO regress_perm_stranger;
REVOKE USAGE ON SCHEMA etcdwatch FROM PUBLIC;
CALL skip_events();
SET ROLE regress_perm_stranger;
INSERT INTO wide VALUES (1);
RESET ROLE;
SELECT emits('put /t/wide/1={k: 1, v: null, secret: null}', 'writing a tracked table needs no right on etcdwatch');
GRANT USAGE ON SCHEMA etcdwatch TO PUBLIC;

-- Leases

SELECT is(allowed(statement), 'writer member', statement || ' is for members of the lease''s role')
FROM unnest(ARRAY['SELECT lease_renew(1)', $$SELECT lease_renew_many('{1}')$$, 'SELECT lease_revoke(1)',
                  'SELECT lease_keys(1)', $$SELECT put('/app/new', '', 1)$$, $$SELECT try_lock('/app/new', 1)$$,
                  $$SELECT unlock('/app/lock', 1)$$]) statement;

-- Managing

SELECT is(allowed(statement), roles, description)
FROM (VALUES
    ($$SELECT track('untracked')$$, 'owner', 'a table''s owner may track it'),
    ($$SELECT track('untracked', '/public/untracked/')$$, 'owner', 'also by spelling out the default prefix'),
    ($$SELECT track('untracked', '/app/t/')$$, '', 'another prefix needs write as well'),
    ($$SELECT track('wide', columns => '{k}')$$, 'owner', 'keeping the prefix does not'),
    ($$SELECT untrack('wide')$$, 'owner', 'untrack is for the owner'),
    ($$SELECT resync('wide')$$, 'owner', 'so is resync'),
    ('SELECT compact(revision())', 'dbowner', 'the database''s owner compacts'),
    ($$SELECT grant_prefix('public', '/app/', 'write')$$, 'dbowner', 'and grants; a grantee cannot pass it on'),
    ($$SELECT revoke_prefix('regress_perm_watcher', '/app/')$$, 'dbowner', 'and revokes'),
    ($$SELECT grant_prefix('public', '/secured/acme/', 'read')$$, 'owner', 'under a table only its owner grants'),
    ($$SELECT subscribe('app', '/app/k')$$, 'writer member', 'a subscription is changed by its owner'),
    ($$SELECT unsubscribe('app')$$, 'writer member', 'and removed by its owner')
) AS cases (statement, roles, description);

SELECT grant_prefix('regress_perm_owner', '/app/t/', 'write');
SELECT is(allowed($$SELECT track('untracked', '/app/t/')$$), 'owner', 'with write, the owner may choose a prefix');
SELECT revoke_prefix('regress_perm_owner', '/app/t/');

-- Views and tables

SELECT is(allowed(format('SELECT sees(%L)', query)), roles, query || ' shows to ' || roles)
FROM (VALUES ('TABLE status', 'dbowner monitor'),
             ($$SELECT FROM tracked WHERE prefix = '/t/narrow/'$$, 'owner reader columns subject'),
             ('TABLE leases', 'writer member monitor'),
             ($$SELECT FROM grants WHERE access = 'write'$$, 'dbowner writer member'),
             ('TABLE subscriptions', 'writer member')) AS cases (query, roles);
SELECT is(allowed(format('TABLE %s', oid::regclass)) || allowed(format('DELETE FROM %s', oid::regclass)), '',
          oid::regclass || ' is closed to all')
FROM pg_class WHERE relnamespace = 'etcdwatch'::regnamespace AND relkind = 'm';

UPDATE pg_enum SET enumlabel = 'drifted' WHERE enumtypid = 'state'::regtype;
SELECT is(allowed($$SELECT sees('SELECT FROM verify() WHERE key IS NOT NULL')$$), 'owner reader', 'verify tells only of tables that one may read');
SELECT resync('secured');

-- Grants

SET ROLE regress_perm_owner;
SELECT grant_prefix('regress_perm_subject', '/secured/acme/', 'read');
RESET ROLE;
SELECT is(allowed($$SELECT sees('SELECT range(''/secured/acme/'')')$$), 'owner reader subject',
          'a grant below a table gives access by tenant');
SELECT is(allowed($$SELECT get('/secured/zenith/1')$$), 'owner reader', 'and to no other tenant');

SET ROLE regress_perm_dbowner;
SELECT grant_prefix('regress_perm_stranger', '/t/', 'read');
RESET ROLE;
SELECT is(allowed($$SELECT range('/t/wide/')$$), 'owner reader subject',
          'a grant above a table by the database''s owner does not open it');

SELECT grant_prefix('public', '/open/', 'read');
SELECT is(allowed($$SELECT range('/open/')$$), :'everyone', 'a grant to public is for everyone');
SELECT revoke_prefix('public', '/open/');
SELECT is(allowed($$SELECT range('/open/')$$), 'dbowner', 'until it is revoked');
SELECT grant_prefix('regress_perm_watcher', '/app/', 'write');
SELECT is(allowed($$SELECT put('/app/new', '')$$), 'dbowner watcher writer member', 'a second grant raises the access');
SELECT grant_prefix('regress_perm_watcher', '/app/', 'read');
SELECT is(allowed($$SELECT put('/app/new', '')$$), 'dbowner writer member', 'or lowers it');

CREATE ROLE regress_perm_dropped;
SELECT grant_prefix('regress_perm_dropped', '/dropped/', 'read');
DROP ROLE regress_perm_dropped;
SELECT is_empty($$SELECT FROM grants WHERE prefix = '/dropped/'$$, 'a dropped role''s grant is no longer listed');

-- Changes of rights count at once

ALTER TABLE narrow ADD lease bigint;
SELECT track('narrow', lease_column => 'lease');
SELECT is(allowed($$SELECT range('/t/narrow/')$$), 'owner reader subject', 'a lease column must be readable too');

REVOKE regress_perm_writer FROM regress_perm_member;
SELECT is(allowed($$SELECT get('/app/k')$$), 'dbowner watcher writer', 'a role that is no longer a member');
REVOKE SELECT ON wide FROM regress_perm_reader;
SELECT is(allowed($$SELECT watch('/t/wide/', 0)$$), 'owner subject', 'REVOKE SELECT closes old history too');
ALTER TABLE wide ENABLE ROW LEVEL SECURITY;
SELECT is(allowed($$SELECT watch('/t/wide/', revision())$$), 'owner', 'ENABLE ROW LEVEL SECURITY');
ALTER TABLE wide FORCE ROW LEVEL SECURITY;
SELECT is(allowed($$SELECT watch('/t/wide/', revision())$$), '', 'FORCE ROW LEVEL SECURITY binds the owner');

SELECT lease_revoke(1), unsubscribe('app');
ALTER DATABASE :"DBNAME" OWNER TO CURRENT_USER;
SELECT format('DROP OWNED BY %s', rolname), format('DROP ROLE %s', rolname)
FROM pg_roles WHERE rolname LIKE 'regress\_perm\_%' \gexec
SELECT finish();
