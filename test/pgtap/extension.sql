-- The extension as a whole: its interface, its comments, CREATE and DROP.
-- The harness would depend on the extension, so this file does without.
SET client_min_messages = warning;
SELECT no_plan();

SET search_path = public, etcdwatch;
SELECT set_has(
    $$SELECT proname || '(' || replace(pg_get_function_arguments(oid), ' DEFAULT ', ' = ') || ')'
             || coalesce(' ' || pg_get_function_result(oid), '')
      FROM pg_proc WHERE pronamespace = 'etcdwatch'::regnamespace$$,
    format('VALUES (%L)', signature), split_part(signature, '(', 1) || ' has its published signature')
FROM unnest(ARRAY[
    'track(tbl regclass, prefix text = NULL::text, columns text[] = NULL::text[], '
        'key_columns text[] = NULL::text[], lease_column text = NULL::text, '
        'exclude_columns text[] = NULL::text[]) text',
    'untrack(tbl regclass) void',
    'verify() TABLE(key text, problem text)',
    'resync(tbl regclass) bigint',
    'revision() bigint',
    'revision_time(revision bigint) timestamp with time zone',
    'get(key text, at_revision bigint = NULL::bigint, for_update boolean = false) SETOF entry',
    'range(prefix text = ''''::text, at_revision bigint = NULL::bigint, after_key text = NULL::text, '
        'max_rows bigint = NULL::bigint, max_bytes bigint = NULL::bigint, keys_only boolean = false, '
        'from_key text = NULL::text, to_key text = NULL::text, prefixes text[] = NULL::text[], '
        'from_keys text[] = NULL::text[], to_keys text[] = NULL::text[]) SETOF entry',
    'put(key text, value text, lease bigint = NULL::bigint) void',
    'delete(key text) boolean',
    'delete_prefix(prefix text) bigint',
    'put_if(key text, value text, mod_revision bigint, lease bigint = NULL::bigint) boolean',
    'delete_if(key text, mod_revision bigint) boolean',
    'watch(prefix text = NULL::text, after_revision bigint = NULL::bigint, '
        'timeout interval = ''00:00:00''::interval, '
        'max_events bigint = 1000, max_bytes bigint = 4194304, exact boolean = false, '
        'with_prev boolean = false, split boolean = false, after_key text = NULL::text, '
        'from_key text = NULL::text, to_key text = NULL::text, prefixes text[] = NULL::text[], '
        'from_keys text[] = NULL::text[], to_keys text[] = NULL::text[], '
        'start_revision bigint = NULL::bigint) SETOF event',
    'subscribe(channel text, prefix text = NULL::text, prefixes text[] = NULL::text[]) void',
    'consumer_create(name text, prefixes text[], after_revision bigint = NULL::bigint) bigint',
    'consumer_ack(name text, revision bigint, after_key text = NULL::text) void',
    'consumer_drop(name text) void',
    'unsubscribe(channel text) void',
    'compact(revision bigint) void',
    'compacted_revision() bigint',
    'lease_grant(ttl interval, id bigint = NULL::bigint) bigint',
    'lease_renew(id bigint) interval',
    'lease_renew_many(ids bigint[]) SETOF bigint',
    'lease_revoke(id bigint) void',
    'lease_keys(id bigint) SETOF text',
    'try_lock(name text, lease bigint, value text = ''''::text) bigint',
    'lock(IN name text, IN lease bigint, IN timeout interval = NULL::interval, IN value text = ''''::text, '
        'INOUT token bigint = NULL::bigint)',
    'unlock(name text, lease bigint) boolean',
    'holder(name text) TABLE(token bigint, lease bigint, value text)',
    'fence(name text, token bigint) boolean',
    'grant_prefix(role name, prefix text, access text) void',
    'revoke_prefix(role name, prefix text) void']) signature;

SELECT is((SELECT string_agg(attname, ' ' ORDER BY attnum) FROM pg_attribute
           WHERE attrelid = relation::regclass AND attnum > 0),
          columns, relation || ' has its published columns')
FROM (VALUES
    ('entry', 'key value create_revision mod_revision version lease'),
    ('event', 'revision type key value prev_value create_revision version lease more'),
    ('tracked', 'tbl prefix columns key_columns lease_column follows exclude_columns progress last_error'),
    ('subscriptions', 'channel prefix owner'),
    ('grants', 'role prefix access tbl'),
    ('watchers', 'pid prefix after_revision since'),
    ('leases', 'id ttl remaining owner last_error'),
    ('status', 'revision compacted_revision history_bytes watchers leases overdue_leases worker_pid '
               'worker_seen_at last_error last_error_at events_scanned events_delivered events_from_memory '
               'history_age commit_stalled_for compacted_by commits expiries wl001_errors'),
    ('consumers', 'name owner prefixes revision acked_at lag lost after_key'),
    ('locks', 'name token lease owner waiters')
) AS published (relation, columns);
RESET search_path;

-- Array types and tables' row types come and go with another object.
CREATE VIEW member AS
SELECT classid, objid, (pg_identify_object(classid, objid, 0)).*
FROM pg_depend d
WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'etcdwatch')
  AND NOT EXISTS (SELECT FROM pg_depend i WHERE (i.classid, i.objid, i.deptype) = (d.classid, d.objid, 'i'));

SELECT cmp_ok(count(*), '>', 35::bigint, 'the catalog lists the extension''s objects') FROM member;
SELECT is_empty($$SELECT identity FROM member WHERE obj_description(objid, classid::regclass::name) IS NULL$$,
                'every object has a comment');
SELECT is_empty($$SELECT identity FROM member WHERE schema <> 'etcdwatch'$$, 'and lives in the schema etcdwatch');
SELECT is_empty($$SELECT identity FROM member WHERE type = 'table'
                  AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = objid AND indisprimary)$$,
                'every table has a primary key, which a publication FOR ALL TABLES needs');

SELECT is(array_agg(current_setting(name) ORDER BY name), '{4GB,1d}', 'history is kept for a day, up to 4GB')
FROM pg_settings WHERE name IN ('etcdwatch.retention', 'etcdwatch.max_history_size');

-- DROP EXTENSION

CREATE TABLE t (k int PRIMARY KEY, lease bigint) PARTITION BY RANGE (k);
CREATE TABLE part PARTITION OF t DEFAULT;
SELECT etcdwatch.track('t', lease_column => 'lease'), etcdwatch.put('/a', '');
INSERT INTO t VALUES (1, etcdwatch.lease_grant('1 day', 1));
SELECT etcdwatch.revision() AS old \gset

BEGIN;
DROP EXTENSION etcdwatch CASCADE;
ROLLBACK;
INSERT INTO t VALUES (2);
SELECT is(count(*), 3::bigint, 'a DROP EXTENSION that rolls back changes nothing') FROM etcdwatch.range();
SELECT is(etcdwatch.lease_renew(1), '1 day', 'for leases either');

BEGIN;
INSERT INTO t VALUES (3);
DROP EXTENSION etcdwatch CASCADE;
COMMIT;
INSERT INTO t VALUES (4);
ALTER TABLE t ADD v text;
SELECT is(count(*), 4::bigint, 'DROP EXTENSION leaves a tracked table whole and writable') FROM t;
SELECT is_empty($$SELECT FROM pg_trigger WHERE tgrelid IN ('t'::regclass, 'part'::regclass)$$, 'with no trigger');

-- CREATE EXTENSION

CREATE ACCESS METHOD other TYPE TABLE HANDLER heap_tableam_handler;
BEGIN;
SET LOCAL default_table_access_method = other;
CREATE EXTENSION etcdwatch;
SELECT etcdwatch.track('t');
SELECT etcdwatch.put('/b', '', etcdwatch.lease_grant('1 day'));
COMMIT;
SELECT is(array_agg(key), '{/b,/public/t/1,/public/t/2,/public/t/3,/public/t/4}',
          'track, put and lease_grant work in the transaction of CREATE EXTENSION')
FROM etcdwatch.range();
SELECT ok(etcdwatch.revision() > :old, 'revisions go on rising');
SELECT throws_ok(format($$SELECT etcdwatch.watch('', %s)$$, :old), 'WL001', NULL,
                 'a cursor from the dropped extension is refused');
SELECT throws_ok('SELECT etcdwatch.lease_renew(1)', 'WL003', NULL, 'and its leases are gone');

SELECT is(array_agg(DISTINCT amname), '{heap}', 'its tables are heaps, whatever the default')
FROM pg_class JOIN pg_am ON pg_am.oid = relam
WHERE relnamespace = 'etcdwatch'::regnamespace AND relkind IN ('r', 'm');

SELECT finish();
