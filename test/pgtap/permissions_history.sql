-- History never shows a role what it could not read.
\ir harness.psql

CREATE ROLE regress_hist_owner;
CREATE ROLE regress_hist_reader;
GRANT CREATE ON SCHEMA public TO regress_hist_owner, regress_hist_reader;

-- Tests that the reader can use no way into the history from `old` on, and every way from now on.
CREATE FUNCTION hides(prefix text, old bigint, description text) RETURNS SETOF text
SET role = regress_hist_reader
BEGIN ATOMIC
    SELECT is(outcome(format(call, prefix, old)) || ' then ' || outcome(format(call, prefix, revision())),
              'WL001 then ok', description || ': ' || way)
    FROM (VALUES ('get', 'SELECT get(%L || 1, %s)'),
                 ('range', 'SELECT range(%L, %s)'),
                 ('watch', 'SELECT watch(%L, %s - 1) WHERE %2$s < revision()'),
                 ('prev_value', 'SELECT watch(%L, %s, with_prev => true)')) AS ways (way, call);
END;

CREATE PROCEDURE create_with_secret(tbl text) LANGUAGE plpgsql SET role = regress_hist_owner AS $$
BEGIN
    EXECUTE format($sql$CREATE TABLE %1$s (k int PRIMARY KEY, v text, secret text);
                        INSERT INTO %1$s VALUES (1, 'a', 'hidden');
                        GRANT SELECT (k, v) ON %1$s TO regress_hist_reader$sql$, tbl);
    PERFORM track(tbl);
END $$;

CALL create_with_secret('dropped');
SELECT revision() AS old \gset
ALTER TABLE dropped DROP secret;
SELECT hides('/public/dropped/', :old, 'a dropped column');
SET ROLE regress_hist_reader;
SELECT is(story(e), 'put /public/dropped/1={k: 1, v: a}', 'the event of the drop itself holds no secret')
FROM watch('/public/dropped/', :old) e;
SET ROLE regress_hist_owner;
SELECT is(listing(e), '/public/dropped/1={k: 1, v: a, secret: hidden}', 'the owner still reads the old value')
FROM range('/public/dropped/', :old) e;
RESET ROLE;

CALL create_with_secret('narrowed');
SELECT revision() AS old \gset
SELECT track('narrowed', columns => '{k,v}');
SELECT hides('/public/narrowed/', :old, 'a column that is no longer tracked');

CALL create_with_secret('shared');
SELECT revision() AS old \gset
SELECT track('shared', exclude_columns => '{secret}'), grant_prefix('regress_hist_reader', '/public/shared/', 'read');
SELECT hides('/public/shared/', :old, 'a column that was taken out before a grant');

CALL create_with_secret('again');
SELECT revision() AS old \gset
SELECT untrack('again'), track('again', columns => '{v}'), grant_prefix('regress_hist_reader', '/public/again/', 'read');
SELECT hides('/public/again/', :old, 'or that was tracked before an untrack');

CALL create_with_secret('seen');
SELECT grant_prefix('regress_hist_reader', '/public/seen/', 'read'), revision() AS old \gset
SELECT track('seen', columns => '{v}');
SET ROLE regress_hist_reader;
SELECT is(listing(e), '/public/seen/1={k: 1, v: a, secret: hidden}', 'an earlier grant keeps its history')
FROM range('/public/seen/', :old) e;
RESET ROLE;

CALL create_with_secret('renamed');
SELECT revision() AS old \gset
BEGIN;
SELECT track('renamed', columns => '{k,v}');
ALTER TABLE renamed RENAME secret TO former_secret;
ALTER TABLE renamed RENAME v TO secret;
COMMIT;
SELECT hides('/public/renamed/', :old, 'a readable column that took a hidden one''s name');

CALL create_with_secret('rekeyed');
ALTER TABLE rekeyed ALTER secret SET NOT NULL, ADD UNIQUE (secret);
SELECT track('rekeyed', key_columns => '{secret}', columns => '{v}');
SELECT revision() AS old \gset
SELECT track('rekeyed', key_columns => '{k}');
SET ROLE regress_hist_reader;
SELECT raises(format($$SELECT watch('/public/rekeyed/', %s)$$, :old), 'WL001',
              'the delete of a key does not show a hidden key column');
RESET ROLE;

CALL create_with_secret('reused');
SELECT revision() AS old \gset
DROP TABLE reused;
SET ROLE regress_hist_reader;
CREATE TABLE reused (k int PRIMARY KEY, v text, secret text);
INSERT INTO reused VALUES (1, 'mine', 'mine');
SELECT track('reused');
RESET ROLE;
SELECT hides('/public/reused/', :old, 'a prefix that the reader''s own table took over');

CALL create_with_secret('self_granted');
SELECT revision() AS old \gset
DROP TABLE self_granted;
SET ROLE regress_hist_reader;
CREATE TABLE self_granted (k int PRIMARY KEY);
INSERT INTO self_granted VALUES (1);
SELECT track('self_granted');
SELECT grant_prefix('regress_hist_reader', '/public/self_granted/', 'read');
RESET ROLE;
SELECT hides('/public/self_granted/', :old, 'even with a grant from the new owner');

CALL create_with_secret('released');
SELECT revision() AS old \gset
SELECT untrack('released');
SELECT grant_prefix('regress_hist_reader', '/public/released/', 'write');
SELECT hides('/public/released/', :old, 'a prefix that was untracked and then granted');

SELECT put('/public/plain/1', 'hidden');
SELECT revision() AS old \gset
SELECT delete('/public/plain/1');
SET ROLE regress_hist_reader;
CREATE TABLE plain (k int PRIMARY KEY);
INSERT INTO plain VALUES (1);
SELECT track('plain');
RESET ROLE;
SELECT hides('/public/plain/', :old, 'put keys that were there before the reader''s table');

CREATE TABLE tenants (tenant text, k int, secret text, PRIMARY KEY (tenant, k));
INSERT INTO tenants VALUES ('mine', 1, 'open'), ('other', 1, 'hidden');
GRANT SELECT (tenant, k) ON tenants TO regress_hist_reader;
SELECT track('tenants', '/tenants/'), grant_prefix('regress_hist_reader', '/tenants/mine/', 'read');
SELECT revision() AS old \gset
ALTER TABLE tenants DROP secret;
SELECT hides('/tenants/other/', :old, 'a dropped column that was readable for another tenant only');

-- Whether a watch is refused does not tell which keys came after a table

CREATE TABLE former (k text PRIMARY KEY);
CREATE TABLE latter (k text PRIMARY KEY);
INSERT INTO latter VALUES ('present');
GRANT SELECT ON former TO regress_hist_reader;
SELECT track('former', '/probed/');
SELECT revision() AS old \gset
SELECT untrack('former');
SELECT revision() AS untracked \gset
SELECT track('latter', '/probed/');
SELECT untrack('latter');
SELECT put('/probed/put', '');
SET ROLE regress_hist_reader;
SELECT is((SELECT array_agg((revision, type, more)::text) FROM watch(key, :old, exact => true))
          || outcome(format('SELECT watch(%L, %s, exact => true)', key, :untracked)),
          ARRAY[(:untracked, 'progress', true)::text, '42501'],
          'a former reader''s watch of ' || key || ' stops at the untrack, and is then refused')
FROM unnest('{/probed/absent,/probed/present,/probed/put}'::text[]) key;
RESET ROLE;

-- A grant does not pass to whatever comes next under its prefix

CALL create_with_secret('granted');
SET ROLE regress_hist_owner;
SELECT grant_prefix('regress_hist_reader', '/public/granted/', 'read');
DROP TABLE granted;
RESET ROLE;
SELECT put('/public/granted/1', 'hidden');
SET ROLE regress_hist_reader;
SELECT raises($$SELECT get('/public/granted/1')$$, '42501', 'a table owner''s grant does not cover later put keys');
RESET ROLE;
SELECT delete('/public/granted/1');
CREATE TABLE granted (k int PRIMARY KEY);
SELECT track('granted');
SET ROLE regress_hist_reader;
SELECT raises($$SELECT range('/public/granted/')$$, '42501', 'nor another owner''s later table');
RESET ROLE;

-- A reader is not shut out without cause

CALL create_with_secret('followed');
GRANT SELECT ON followed TO regress_hist_reader;
ALTER TABLE followed DROP secret;
ALTER TABLE followed RENAME v TO w;
SET ROLE regress_hist_reader;
SELECT is(count(*), 3::bigint, 'a reader of the whole table follows it from 0 through its migrations')
FROM watch('/public/followed/', 0, with_prev => true) WHERE type = 'put';
RESET ROLE;
SELECT revision() AS old \gset
SELECT untrack('followed');
SET ROLE regress_hist_reader;
SELECT is(story(e), 'delete /public/followed/1', 'and sees its keys go when it is untracked')
FROM watch('/public/followed/', :old) e;
RESET ROLE;

-- The deletes of a dropped table go to whoever could read it then

CREATE FUNCTION reader_gets(prefix text, old bigint) RETURNS text LANGUAGE plpgsql SET role = regress_hist_reader AS $$
BEGIN
    RETURN story(e) FROM watch(prefix, old) e;
EXCEPTION WHEN OTHERS THEN
    RETURN SQLSTATE;
END $$;

CREATE PROCEDURE drop_after(statement text, dropping text = 'DROP TABLE s.t') LANGUAGE plpgsql AS $$
BEGIN
    CREATE SCHEMA IF NOT EXISTS s;
    GRANT USAGE ON SCHEMA s TO regress_hist_reader;
    CREATE TABLE s.t (tenant text, k int, secret text, PRIMARY KEY (tenant, k));
    INSERT INTO s.t VALUES ('mine', 1), ('other', 1);
    PERFORM track('s.t');
    COMMIT;
    PERFORM set_config('harness.cursor', revision()::text, false);
    EXECUTE statement;
    COMMIT;
    EXECUTE dropping;
END $$;

\set old 'current_setting(''harness.cursor'')::bigint'
\set all '''delete /s/t/mine/1, delete /s/t/other/1'''
CALL drop_after('GRANT SELECT ON s.t TO regress_hist_reader');
SELECT is(reader_gets('/s/t/', :old), :all, 'a reader of the table gets the deletes');
SELECT is(reader_gets('/s/t/', revision()), '42501', 'and is then refused');
CALL drop_after('GRANT SELECT (tenant, k, secret) ON s.t TO PUBLIC', 'DROP SCHEMA s CASCADE');
SELECT is(reader_gets('/s/t/', :old), :all, 'so does one of all its columns, when the schema is dropped');
CALL drop_after($$SELECT grant_prefix('regress_hist_reader', '/s/t/mine/', 'read')$$);
SELECT is(reader_gets('/s/t/mine/', :old), 'delete /s/t/mine/1', 'a grantee gets those of its prefix');
SELECT is(reader_gets('/s/t/', :old) || reader_gets('/s/t/other/', :old), '4250142501', 'and no others');
CALL drop_after('GRANT SELECT (tenant, k) ON s.t TO regress_hist_reader');
SELECT is(reader_gets('/s/t/', :old), '42501', 'a reader of some columns gets none');
CALL drop_after('GRANT SELECT ON s.t TO regress_hist_reader; ALTER TABLE s.t ENABLE ROW LEVEL SECURITY');
SELECT is(reader_gets('/s/t/', :old), '42501', 'nor one under row security');
CALL drop_after('GRANT SELECT ON s.t TO regress_hist_reader; REVOKE USAGE ON SCHEMA s FROM regress_hist_reader');
SELECT is(reader_gets('/s/t/', :old), '42501', 'nor one without the schema');
CALL drop_after('GRANT SELECT (tenant, k) ON s.t TO regress_hist_reader; ALTER TABLE s.t DROP secret');
SET ROLE regress_hist_reader;
SELECT raises(format($$SELECT range('/s/t/', %s)$$, :old), '42501', 'a column that was dropped before stays hidden');
RESET ROLE;

DROP OWNED BY regress_hist_owner, regress_hist_reader;
DROP ROLE regress_hist_owner, regress_hist_reader;
SELECT finish();
