-- The end of a lease runs no code with rights that its author lacks, and shows no key to a role
-- that may not read it.
\ir harness.psql

CREATE ROLE regress_end_owner;
CREATE ROLE regress_end_guest;
CREATE TABLE witness (what text, role name);
GRANT INSERT ON witness TO PUBLIC;
GRANT CREATE ON SCHEMA public TO regress_end_owner, regress_end_guest;

-- Who ran what since the last call.
CREATE FUNCTION seen() RETURNS text SECURITY DEFINER
BEGIN ATOMIC
    WITH taken AS (DELETE FROM witness RETURNING *)
    SELECT string_agg(what || ' as ' || replace(role, 'regress_end_', ''), ', ' ORDER BY what) FROM taken;
END;

-- All that an error tells.
CREATE FUNCTION error_of(statement text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    detail text;
    context text;
BEGIN
    EXECUTE statement;
    RETURN 'ok';
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, context = PG_EXCEPTION_CONTEXT;
    RETURN concat_ws(' ', SQLSTATE, SQLERRM, detail, context);
END $$;

CREATE FUNCTION trusted() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RETURN OLD; END$$;
CREATE TABLE t (k text PRIMARY KEY, lease bigint);
SELECT track('t', lease_column => 'lease');
GRANT ALL ON t TO regress_end_guest;

SET ROLE regress_end_guest;
CREATE FUNCTION testify() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO public.witness VALUES (TG_NAME, current_user);
    RETURN OLD;
END $$;
CREATE FUNCTION noted() RETURNS boolean LANGUAGE sql
AS $$INSERT INTO public.witness VALUES ('condition', current_user) RETURNING true$$;
CREATE FUNCTION harmless() RETURNS boolean LANGUAGE sql IMMUTABLE AS 'SELECT public.noted()';

-- Triggers of a role that has only been granted the table

CREATE TRIGGER before BEFORE DELETE ON t FOR EACH ROW EXECUTE FUNCTION testify();
CREATE TRIGGER statement AFTER DELETE ON t EXECUTE FUNCTION testify();
INSERT INTO t VALUES ('a', lease_grant('1 day', 1)), ('b', lease_grant('1 hour', 2));
SELECT lease_revoke(1);
SELECT is(seen(), 'before as guest, statement as guest', 'a revoke runs a grantee''s triggers as that grantee');
RESET ROLE;
SELECT inject.advance_clock('2 hours');
SELECT eventually('NOT EXISTS (TABLE t)', 'the other lease expires');
SELECT is(seen(), 'before as guest, statement as guest', 'and so does expiry');

INSERT INTO t VALUES ('a', lease_grant('1 day', 1));
ALTER TABLE t OWNER TO regress_end_owner;
SELECT alike(error_of('SELECT lease_revoke(1)'), '42501 %"testify"%',
             'they are refused if the owner lacks the grantee''s rights as well');
ALTER FUNCTION testify SECURITY DEFINER;
SELECT raises('SELECT lease_revoke(1)', 'ok', 'unless they run as their definer anyway');
ALTER FUNCTION testify SECURITY INVOKER;
ALTER TABLE t OWNER TO CURRENT_USER;
DROP TRIGGER statement ON t;

SET ROLE regress_end_guest;
CREATE OR REPLACE TRIGGER before BEFORE DELETE ON t FOR EACH ROW WHEN (harmless()) EXECUTE FUNCTION trusted();
RESET ROLE;
SELECT lease_revoke(1);
SELECT is(seen(), 'condition as guest', 'a function in a condition runs as its author');

INSERT INTO t VALUES ('a', lease_grant('1 day', 1));
SET ROLE regress_end_guest;
CREATE OR REPLACE TRIGGER before BEFORE DELETE ON t FOR EACH ROW
    WHEN (query_to_xml('SELECT rolpassword FROM pg_authid', true, true, '') IS NULL) EXECUTE FUNCTION trusted();
RESET ROLE;
SELECT raises('SELECT lease_revoke(1)', '42501', 'a condition that could act by itself is refused');
SET ROLE regress_end_guest;
CREATE OR REPLACE TRIGGER before BEFORE DELETE ON t FOR EACH ROW EXECUTE FUNCTION trusted('some SQL');
RESET ROLE;
SELECT raises('SELECT lease_revoke(1)', '42501', 'so are arguments for a function of the owner''s');
REVOKE TRIGGER ON t FROM regress_end_guest;
SELECT raises('SELECT lease_revoke(1)', 'ok', 'but not where only the owner makes triggers');
DROP TRIGGER before ON t;

-- Functions that the session has already run, and settings that they change

SELECT lease_revoke(1);
SET ROLE regress_end_guest;
CREATE FUNCTION inlined() RETURNS text LANGUAGE sql STABLE AS 'SELECT current_user::text';
CREATE FUNCTION called() RETURNS text LANGUAGE plpgsql AS 'BEGIN RETURN current_user; END';
CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql SET work_mem = '1MB'
AS $$BEGIN SET application_name = 'meddled'; RETURN OLD; END$$;
RESET ROLE;
CREATE FUNCTION delegate() RETURNS trigger LANGUAGE plpgsql SET search_path = public AS $$
DECLARE
    first text := inlined();
    second text := called();
BEGIN
    INSERT INTO witness VALUES ('inlined', first), ('called', second);
    INSERT INTO witness SELECT 'meddled', current_user WHERE current_setting('application_name') = 'meddled';
    RETURN OLD;
END $$;
CREATE TRIGGER second BEFORE DELETE ON t FOR EACH ROW EXECUTE FUNCTION delegate();
BEGIN;
INSERT INTO t VALUES ('a', lease_grant('1 day', 1)), ('b', NULL);
DELETE FROM t WHERE k = 'b';
DELETE FROM witness;
SELECT lease_revoke(1);
SELECT is(seen(), 'called as guest, inlined as guest', 'cached plans do not get a function past the rule');
COMMIT;

CREATE TRIGGER first BEFORE DELETE ON t FOR EACH ROW EXECUTE FUNCTION meddle();
INSERT INTO t VALUES ('a', lease_grant('1 day', 1));
SELECT lease_revoke(1);
SELECT is(seen(), 'called as guest, inlined as guest', 'a function with a SET clause leaves no setting to a stronger role');
DROP FUNCTION meddle, delegate CASCADE;

-- A migration role that owns tables and functions, and grants all to the application

CREATE EXTENSION moddatetime;
SET ROLE regress_end_owner;
CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql
AS $$BEGIN INSERT INTO public.witness VALUES (TG_ARGV[0], current_user); RETURN OLD; END$$;
CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql
AS $$BEGIN EXECUTE format('SELECT ($1).%I', TG_ARGV[0]) USING NEW; RETURN NEW; END$$;
CREATE TABLE sessions (k text PRIMARY KEY, lease bigint, began timestamptz DEFAULT now());
CREATE TABLE carts (k text REFERENCES sessions ON DELETE CASCADE);
CREATE TABLE orders (k text REFERENCES sessions ON DELETE SET NULL, changed timestamptz, words tsvector);
CREATE TRIGGER audit AFTER DELETE ON sessions FOR EACH ROW
    WHEN (OLD.began > now() - interval '1 day' AND current_setting('audit.skip', true) IS NULL)
    EXECUTE FUNCTION audit('sessions');
CREATE TRIGGER audit AFTER DELETE ON carts FOR EACH ROW EXECUTE FUNCTION audit('carts', '{a,b}');
CREATE TRIGGER stamp BEFORE UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION stamp(changed);
CREATE TRIGGER touch BEFORE UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION moddatetime(changed);
CREATE TRIGGER words BEFORE UPDATE ON orders FOR EACH ROW
    EXECUTE FUNCTION tsvector_update_trigger(words, 'pg_catalog.english', k);
INSERT INTO sessions VALUES ('a', lease_grant('1 day', 1));
INSERT INTO carts VALUES ('a');
INSERT INTO orders VALUES ('a');
CREATE TRIGGER unfired BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION stamp('any text');
GRANT ALL ON sessions, carts, orders TO regress_end_guest;
SELECT track('sessions', lease_column => 'lease');

BEGIN;
CREATE TRIGGER named BEFORE DELETE ON sessions FOR EACH ROW EXECUTE FUNCTION stamp('pg_promote');
SELECT raises('SELECT lease_revoke(1)', '42501', 'a function that builds SQL gets no name but a column''s');
ROLLBACK;
BEGIN;
CREATE TRIGGER nosy BEFORE DELETE ON sessions FOR EACH ROW
    WHEN (current_setting('data_directory') > '/m') EXECUTE FUNCTION trusted();
SELECT matches(error_of('SELECT lease_revoke(1)'), '^42501 .*"nosy"', 'a condition reads no guarded setting');
ROLLBACK;
SELECT lease_revoke(1);
RESET ROLE;
SELECT is(seen(), 'carts as owner, sessions as owner', 'labels, column names and plain conditions are allowed');
DROP TABLE sessions, carts, orders;

-- Cascades

INSERT INTO t VALUES ('a', lease_grant('1 day', 1));
ALTER TABLE t OWNER TO regress_end_owner;
SET ROLE regress_end_guest;
CREATE TABLE child (k text REFERENCES t ON DELETE CASCADE);
CREATE TRIGGER after AFTER DELETE ON child FOR EACH ROW EXECUTE FUNCTION testify();
CREATE CONSTRAINT TRIGGER deferred AFTER DELETE ON child INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION testify();
INSERT INTO child VALUES ('a');
RESET ROLE;
SELECT lease_revoke(1);
SELECT is(seen(), 'after as guest, deferred as guest', 'triggers at the end of a cascade run as their own author');
DROP TABLE child;

-- A revoke in a SECURITY DEFINER function

CREATE TABLE referrer (k text REFERENCES t INITIALLY DEFERRED);
CREATE FUNCTION sign_off() RETURNS void SECURITY DEFINER RETURN lease_revoke(1);
INSERT INTO t VALUES ('a', lease_grant('1 day', 1));
SET ROLE regress_end_guest;
CREATE TABLE own (k int);
CREATE CONSTRAINT TRIGGER pending AFTER INSERT ON own INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION testify();
BEGIN;
INSERT INTO own VALUES (1);
SELECT sign_off();
SELECT is(seen(), NULL, 'a deferred foreign key on the leased table fires none of the caller''s triggers');
COMMIT;
SELECT is(seen(), 'pending as guest', 'they fire at the commit, as the caller');
RESET ROLE;

-- A trigger that writes to a partitioned table with a deferred foreign key

CREATE TABLE kinds (kind int PRIMARY KEY);
CREATE TABLE journal (kind int REFERENCES kinds INITIALLY DEFERRED) PARTITION BY LIST (kind);
CREATE TABLE journal_rest PARTITION OF journal DEFAULT;
GRANT INSERT ON journal TO regress_end_owner;
CREATE FUNCTION journalize() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN INSERT INTO journal VALUES (1); RETURN OLD; END$$;
CREATE TRIGGER journalize AFTER DELETE ON t FOR EACH ROW EXECUTE FUNCTION journalize();
INSERT INTO kinds VALUES (1);
INSERT INTO t VALUES ('a', lease_grant('1 day', 1));
SELECT lease_revoke(1);
SELECT is(count(*)::int, 1, 'a trigger can write to a partition that has a deferred foreign key') FROM journal;
DROP TRIGGER journalize ON t;

-- A role that may attach rows, but not read them

REVOKE ALL ON t FROM regress_end_guest;
GRANT UPDATE (lease) ON t TO regress_end_guest;
INSERT INTO t VALUES ('secret');
INSERT INTO referrer VALUES ('secret');
SET ROLE regress_end_guest;
UPDATE t SET lease = lease_grant('1 hour', 1);
SELECT matches(error_of('SELECT lease_keys(1)'), '^42501 (?!.*secret)', 'lease_keys shows it no key');
SELECT matches(error_of('SELECT lease_revoke(1)'), '^23503 (?!.*secret).*referrer', 'nor does a foreign key');
RESET ROLE;
SELECT alike(error_of('SELECT lease_revoke(1)'), '%secret%', 'whose detail is for the table''s owner');

CREATE FUNCTION protest() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'keep %', OLD.k; END$$;
CREATE TRIGGER protest BEFORE DELETE ON t FOR EACH ROW EXECUTE FUNCTION protest();
SET ROLE regress_end_guest;
SELECT matches(error_of('SELECT lease_revoke(1)'), '^P0001 (?!.*secret)', 'nor a trigger''s message');
RESET ROLE;
SELECT inject.advance_clock('2 hours');
SELECT eventually($$last_error LIKE 'could not delete%"t"' FROM leases$$, 'nor last_error');

DROP OWNED BY regress_end_owner, regress_end_guest CASCADE;
DROP ROLE regress_end_owner, regress_end_guest;
SELECT finish();
