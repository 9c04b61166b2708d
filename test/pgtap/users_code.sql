-- No user's code runs with rights that its author lacks.
\ir harness.psql

CREATE ROLE regress_code_author;
CREATE ROLE regress_code_holder;
CREATE TABLE witness (what text, role name);
GRANT INSERT ON witness TO PUBLIC;
GRANT CREATE ON SCHEMA public TO regress_code_author;

-- Expiry and revoke run a table's triggers

SET ROLE regress_code_author;
CREATE TABLE t (k int PRIMARY KEY, lease bigint);
ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CREATE POLICY insert_only ON t FOR INSERT WITH CHECK (true);
GRANT INSERT ON t TO regress_code_holder;
CREATE FUNCTION testify() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO witness VALUES (TG_NAME, current_user);
    IF outcome('RESET ROLE') = 'ok' OR outcome('RESET SESSION AUTHORIZATION') = 'ok' THEN
        INSERT INTO witness VALUES ('unrestricted');
    END IF;
    RETURN OLD;
END $$;
CREATE TRIGGER immediate BEFORE DELETE ON t FOR EACH ROW EXECUTE FUNCTION testify();
CREATE CONSTRAINT TRIGGER deferred AFTER DELETE ON t INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION testify();
SELECT track('t', lease_column => 'lease');

SET ROLE regress_code_holder;
INSERT INTO t VALUES (1, lease_grant('1 hour', 1)), (2, lease_grant('1 day', 2));
RESET ROLE;

SELECT inject.advance_clock('2 hours');
SELECT eventually('NOT EXISTS (SELECT FROM t WHERE k = 1)', 'expiry deletes a row past row security');
SELECT bag_eq('SELECT what, role::text FROM witness',
              $$VALUES ('immediate', 'regress_code_author'), ('deferred', 'regress_code_author')$$,
              'its triggers, deferred ones too, run as the table''s owner and cannot leave that role');

TRUNCATE witness;
SET ROLE regress_code_holder;
CREATE TEMP TABLE witness (what text, role name);
GRANT INSERT ON pg_temp.witness TO PUBLIC;
SELECT lease_revoke(2);
DROP TABLE pg_temp.witness;
RESET ROLE;
SELECT is_empty('TABLE t', 'a holder that may not DELETE takes its rows along by revoking');
SELECT bag_eq('SELECT what, role::text FROM witness',
              $$VALUES ('immediate', 'regress_code_author'), ('deferred', 'regress_code_author')$$,
              'there too the triggers run as the owner, and do not find the revoker''s temporary table');

SELECT lease_grant('1 day', 3);
SET ROLE regress_code_holder;
SELECT raises('INSERT INTO t VALUES (3, 3)', '42501', 'a row cannot hang on another role''s lease');
RESET ROLE;

SET ROLE regress_code_holder;
INSERT INTO t VALUES (5, lease_grant('1 day', 5));
SET ROLE regress_code_author;
CALL skip_events();
ALTER TABLE t ALTER k TYPE numeric(2, 1);
RESET ROLE;
SELECT emits('delete /public/t/5, put /public/t/5.0={k: 5.0, lease: 5}',
             'yet the owner may migrate rows that already do');
SELECT lease_revoke(5);

CREATE TABLE adopted (k int PRIMARY KEY, lease bigint);
INSERT INTO adopted VALUES (1, 3);
CREATE FUNCTION adopt() RETURNS text SECURITY DEFINER RETURN track('adopted', lease_column => 'lease');
SET ROLE regress_code_holder;
SELECT adopt();
RESET ROLE;
SELECT is(array_agg(key), '{/public/adopted/1}', 'rows are attached with the rights of whoever ran track')
FROM lease_keys(3) key;

-- The owners of a table's schema and of its key's type do not get to run as its owner

CREATE SCHEMA authors AUTHORIZATION regress_code_author;
SET ROLE regress_code_author;
CREATE TYPE authors.label AS ENUM ('a');
CREATE FUNCTION authors.note() RETURNS void LANGUAGE sql AS $$INSERT INTO public.witness VALUES ('planted')$$;
CREATE FUNCTION authors.to_label(text) RETURNS authors.label LANGUAGE sql
AS $$SELECT authors.note(); SELECT 'a'::authors.label$$;
CREATE CAST (text AS authors.label) WITH FUNCTION authors.to_label;
RESET ROLE;

CREATE FUNCTION note() RETURNS void LANGUAGE sql AS $$INSERT INTO witness VALUES ('intended')$$;
CREATE FUNCTION call_note() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN PERFORM note(); RETURN NULL; END$$;
CREATE TABLE authors.guest (k authors.label PRIMARY KEY, lease bigint);
CREATE TRIGGER call_note AFTER DELETE ON authors.guest FOR EACH ROW EXECUTE FUNCTION call_note();
SELECT track('authors.guest', lease_column => 'lease');
INSERT INTO authors.guest VALUES ('a', 3);
TRUNCATE witness;
SELECT lease_revoke(3);
SELECT is(array_agg(what), '{intended}', 'a lease''s end calls neither their cast nor their function') FROM witness;
DROP TABLE authors.guest;

-- A search_path that shadows every operator, function and table that a query might name

CREATE SCHEMA shadow;
CREATE FUNCTION pg_temp.shadow_function(name name, arguments oidvector, result oid) RETURNS text
RETURN format($$CREATE OR REPLACE FUNCTION shadow.%I(%s) RETURNS %s LANGUAGE plpgsql
                AS 'BEGIN RAISE ''resolved through search_path''; END'$$,
              name, oidvectortypes(arguments), result::regtype);

SELECT pg_temp.shadow_function(proname, proargtypes, prorettype),
       format('CREATE OPERATOR shadow.%s (leftarg = %s, rightarg = %s, function = shadow.%I)',
              oprname, oprleft::regtype, oprright::regtype, proname)
FROM pg_operator JOIN pg_proc ON pg_proc.oid = oprcode
WHERE oprleft = oprright AND oprleft = ANY ('{text,bytea,name,oid,int4,int8,bool}'::regtype[]) \gexec
SELECT pg_temp.shadow_function(proname, proargtypes, prorettype) FROM pg_proc
WHERE proname IN ('now', 'starts_with', 'pg_has_role', 'pg_notify', 'to_jsonb', 'revision') \gexec
SELECT format('CREATE TABLE shadow.%I ()', relname), format('CREATE TEMP TABLE %I ()', relname)
FROM pg_class WHERE relnamespace = 'etcdwatch'::regnamespace AND relkind = 'r' \gexec

CREATE TABLE u (k text PRIMARY KEY, v int, lease bigint);
CALL skip_events();
SET search_path = shadow, pg_catalog;

SELECT etcdwatch.track('public.u', '/u/', '{v}', lease_column => 'lease'), etcdwatch.lease_grant('1 day', 4);
INSERT INTO public.u VALUES ('a', 1, 4), ('b', 1, NULL);
SELECT etcdwatch.put('/a', '', 4), etcdwatch.put_if('/b', '', 0), etcdwatch.delete_if('/b', 1),
       etcdwatch.delete('/b'), etcdwatch.delete_prefix('/b');
CALL etcdwatch.lock('/l', 4);
SELECT etcdwatch.fence('/l', etcdwatch.try_lock('/l', 4)), etcdwatch.holder('/l');
SELECT etcdwatch.unlock('/l', 4);
SELECT etcdwatch.get('/a', for_update => true), etcdwatch.range(), etcdwatch.watch('', 0), etcdwatch.verify();
SELECT etcdwatch.subscribe('c', '/'), etcdwatch.grant_prefix('public', '/a', 'read');
SELECT FROM etcdwatch.status, etcdwatch.leases, etcdwatch.tracked, etcdwatch.subscriptions, etcdwatch.watchers;
SELECT etcdwatch.unsubscribe('c'), etcdwatch.revoke_prefix('public', '/a');
SELECT etcdwatch.lease_renew(4), etcdwatch.lease_renew_many('{4}'), etcdwatch.lease_keys(4);
SELECT etcdwatch.lease_revoke(4);
ALTER TABLE public.u RENAME v TO w;
SELECT etcdwatch.resync('public.u'), etcdwatch.compact(0), etcdwatch.revision_time(etcdwatch.revision());
SELECT etcdwatch.untrack('public.u');

SET search_path = public, etcdwatch;
SELECT emits('put /u/a={v: 1}, put /u/b={v: 1} | put /a= | put /l= | delete /l | delete /a, delete /u/a | '
             'put /u/b={w: 1} | delete /u/b', 'no call resolves a name through the caller''s search_path');

SELECT is_empty($$SELECT oid::regprocedure FROM pg_proc
                  WHERE pronamespace = 'etcdwatch'::regnamespace AND prosqlbody IS NULL AND proconfig IS NULL
                    AND prolang NOT IN (SELECT oid FROM pg_language WHERE lanname IN ('c', 'internal'))$$,
                'no function is parsed under the caller''s search_path');

DROP OWNED BY regress_code_author, regress_code_holder CASCADE;
DROP ROLE regress_code_author, regress_code_holder;
SELECT finish();
