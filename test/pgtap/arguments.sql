-- Bad arguments and limits: each gets its SQLSTATE.
\ir harness.psql

CREATE TABLE t (k text PRIMARY KEY, v text);
SELECT track('t', '/t/'), lease_grant('1 day', 1);
SELECT try_lock('/lock', 1) AS token \gset
CALL skip_events();

-- NULL.  The calls are built from the catalog, so that no parameter is forgotten.

CREATE TABLE sample (parameter text, value text);
INSERT INTO sample VALUES
    ('tbl', 't'), ('key', '/k'), ('prefix', '/p'), ('value', 'v'), ('name', '/lock'), ('token', :token),
    ('revision', revision()), ('after_revision', revision()), ('mod_revision', '0'), ('ttl', '10'),
    ('id', '1'), ('ids', '{1}'), ('lease', '1'), ('channel', 'c'), ('role', 'public'), ('access', 'read');

-- The first two of watch and subscribe are needed unless others stand in for them.
CREATE VIEW parameter AS
SELECT routine_name::text AS routine, parameter_name::text AS name, ordinal_position AS position,
       parameter_default IS NULL OR needed AS required, parameter_default LIKE 'NULL::%' AND NOT needed AS nullable
FROM information_schema.routines JOIN information_schema.parameters USING (specific_schema, specific_name),
     LATERAL (SELECT routine_name IN ('watch', 'subscribe') AND ordinal_position <= 2) AS special (needed)
WHERE specific_schema = 'etcdwatch' AND routine_type = 'FUNCTION' AND parameter_mode = 'IN'
  AND routine_name IN ('track', 'untrack', 'resync', 'revision_time', 'get', 'range', 'put', 'delete',
                       'delete_prefix', 'put_if', 'delete_if', 'watch', 'subscribe', 'unsubscribe', 'compact',
                       'lease_grant', 'lease_renew', 'lease_renew_many', 'lease_revoke', 'lease_keys',
                       'try_lock', 'unlock', 'holder', 'fence', 'grant_prefix', 'revoke_prefix');

-- A call with good values for the required parameters, and this expression for one parameter.
CREATE FUNCTION call_with(target parameter, expression text) RETURNS text
BEGIN ATOMIC
    SELECT format('SELECT %s(%s)', target.routine,
                  string_agg(format('%I => %s', p.name,
                                    CASE p.name WHEN target.name THEN expression ELSE quote_literal(s.value) END),
                             ', ' ORDER BY p.position))
    FROM parameter p LEFT JOIN sample s ON s.parameter = p.name
    WHERE p.routine = target.routine AND (p.required OR p.name = target.name);
END;

SELECT is(count(DISTINCT routine), 26::bigint, 'the catalog lists every function') FROM parameter;
SELECT raises(call_with(p, 'NULL'), CASE WHEN nullable THEN 'ok' ELSE '22004' END,
              format('NULL is %s as %s of %s', CASE WHEN nullable THEN 'accepted' ELSE 'refused' END, name, routine))
FROM parameter p ORDER BY routine, position;
SELECT raises($$SELECT lease_renew_many('{1,NULL}')$$, '22004');

-- Keys

SELECT raises(call_with(p, $$''$$), '22023') FROM parameter p WHERE name IN ('key', 'name');
SELECT raises(call_with(p, $$repeat('k', 2001)$$), '54000')
FROM parameter p WHERE name IN ('key', 'name') AND routine <> 'get';
SELECT raises($$SELECT get(repeat('k', 2001), for_update => true)$$, '54000');
SELECT raises($$SELECT put(repeat('é', 1001), '')$$, '54000', 'a key''s length counts in bytes');
SELECT raises($$SELECT watch('', 0, exact => true)$$, '22023', 'an exact watch needs a key');

-- Revisions

SELECT raises(call_with(p, '-1'), '22023') FROM parameter p WHERE name LIKE '%revision';
SELECT raises(call_with(p, future), 'WL002')
FROM parameter p, unnest(ARRAY['revision() + 1', '9223372036854775807']) future
WHERE name IN ('revision', 'at_revision', 'after_revision');

-- Limits of a page or a batch

SELECT raises(call_with(p, bad), '22023') FROM parameter p, unnest('{0,-1}'::text[]) bad WHERE name LIKE 'max%';
SELECT raises($$SELECT watch('', 0, '-1 s')$$, '22023');
SELECT raises($$SELECT watch('/lock', 0, '100000 years')$$, 'ok', 'a huge timeout does not overflow');
SELECT raises($$SELECT get('/k', revision(), for_update => true)$$, '22023', 'the past cannot be locked');

-- Leases

SELECT raises(format('SELECT lease_grant(%L)', ttl), '22023')
FROM unnest(ARRAY['0', '-1 s', '99 ms', '10 years 1 month', '178000000 years', '1 day -25 hours']) ttl;
SELECT raises(format('SELECT lease_grant(%L)', ttl), 'ok', 'a ttl may be ' || ttl)
FROM unnest(ARRAY['100 ms', '10 years']) ttl;
SELECT raises($$SELECT lease_grant('10', 0)$$, '22023');
SELECT is(lease_grant('1 day', 9223372036854775807), 9223372036854775807, 'a chosen id may be as large as etcd''s');
SELECT raises(call_with(p, '404'), 'WL003')
FROM parameter p WHERE name IN ('id', 'lease') AND routine NOT IN ('lease_grant', 'unlock');

-- Channels and grants

SELECT raises($$SELECT subscribe('', '/p')$$, '22023');
SELECT raises($$SELECT subscribe('c', '/p', '{/q}')$$, '22023');
SELECT raises($$SELECT subscribe('c', prefixes => '{}')$$, '22023');
SELECT raises($$SELECT subscribe('c', prefixes => array_fill('/p'::text, '{1001}'))$$, '54000');
SELECT raises($$SELECT subscribe(repeat('c', 64), '/p')$$, '22023');
SELECT raises($$SELECT subscribe('etcdwatch', '/p')$$, '22023', 'the built-in channel cannot be narrowed');
SELECT raises($$SELECT grant_prefix('public', '/p', 'all')$$, '22023');
SELECT raises($$SELECT grant_prefix('regress_nobody', '/p', 'read')$$, '42704');

-- Read-only transactions

SET default_transaction_read_only = on;
SELECT string_agg(DISTINCT routine, ' ') AS refused
FROM parameter p LEFT JOIN sample s ON s.parameter = p.name
WHERE position = 1 AND required AND outcome(call_with(p, quote_literal(s.value))) = '25006' \gset
RESET default_transaction_read_only;
SELECT is(:'refused'::text,
          'compact delete delete_if delete_prefix grant_prefix lease_grant lease_revoke put put_if resync '
          'revoke_prefix subscribe track try_lock unlock unsubscribe untrack',
          'a read-only transaction refuses every write');

SELECT emits('', 'none of this changed a key');

-- At the limits

SELECT left(string_agg(md5(n::text), ''), 2000) AS longest FROM generate_series(1, 63) n \gset
SELECT put(:'longest', 'v', 1);
SELECT is((SELECT value FROM get(:'longest')), 'v', 'a key may have 2,000 bytes that do not compress');
SELECT raises($$SELECT put('/k', repeat(repeat('v', 1024), 64 * 1024) || 'v')$$, '54000');
SELECT put('/largest', repeat(repeat('v', 1024), 64 * 1024));
SELECT is((SELECT octet_length(value) FROM watch('/largest', 0) LIMIT 1), 64 * 1024 * 1024,
          'a value may have 64 MB');

SELECT finish();
