-- Values follow their table's columns, publish no secret, and break no migration.
\ir harness.psql
SET client_min_messages = error;

CREATE ROLE regress_columns_reader;
CREATE ROLE regress_columns_group;

CREATE PROCEDURE start_over(arguments text = '') LANGUAGE plpgsql AS $$
BEGIN
    DROP TABLE IF EXISTS t;
    CREATE TABLE t (k int PRIMARY KEY, v text);
    INSERT INTO t VALUES (1, 'a');
    EXECUTE format($sql$SELECT track('t', '/t/' %s)$sql$, arguments);
    COMMIT;
    CALL skip_events();
END $$;

-- Following

CALL start_over();
GRANT SELECT ON t TO regress_columns_reader;
SELECT pg_relation_filenode('t') AS file \gset
ALTER TABLE t ADD n int DEFAULT 7, ADD gone int;
SELECT emits('put /t/1={k: 1, n: 7, v: a, gone: null}', 'new columns join the values');
SELECT is(pg_relation_filenode('t'), :file::oid, 'without a rewrite');
ALTER TABLE t DROP gone, DROP n, ADD n text;
SELECT emits('put /t/1={k: 1, n: null, v: a}', 'also one that replaces another of its name');
BEGIN;
SAVEPOINT s;
ALTER TABLE t ADD undone int;
ROLLBACK TO s;
COMMIT;
SELECT emits('', 'but not one that is rolled back');
SELECT track('t', columns => '{v}');
ALTER TABLE t ADD later int;
SELECT emits('put /t/1={v: a}', 'a list of columns ends the following');
SELECT track('t', columns => '{*}');
ALTER TABLE t ADD last int;
SELECT emits('put /t/1={k: 1, n: null, v: a, later: null} | put /t/1={k: 1, n: null, v: a, last: null, later: null}',
             'and a star takes it up again');

CREATE TABLE parted (k int PRIMARY KEY) PARTITION BY LIST (k);
CREATE TABLE part PARTITION OF parted DEFAULT;
SELECT track('parted', '/p/');
ALTER TABLE parted ADD v int DEFAULT 2;
INSERT INTO part VALUES (1);
SELECT emits('put /p/1={k: 1, v: 2}', 'partitions follow too');

-- What stays out

CALL start_over();
ALTER TABLE t ADD r regclass;
SELECT emits(' (verify: /t/ column "r" is left out of the values)', 'a type that cannot be followed stays out');
SELECT track('t', exclude_columns => '{r}');
SELECT emits('', 'excluding it settles that');

CALL start_over();
GRANT regress_columns_group TO regress_columns_reader;
GRANT SELECT (k) ON t TO regress_columns_group;
ALTER TABLE t ADD open int;
SELECT emits('put /t/1={k: 1, v: a, open: null}', 'a role that cannot read the keys anyway keeps no column out');
GRANT SELECT (v, open) ON t TO regress_columns_reader;
ALTER TABLE t ADD secret text DEFAULT 'hidden';
SELECT emits(' (verify: /t/ column "secret" is left out of the values)', 'one that reads them by column does');
SET ROLE regress_columns_reader;
SELECT is(listing(e), '/t/1={k: 1, v: a, open: null}', 'and goes on reading') FROM range('/t/') e;
RESET ROLE;
GRANT SELECT (secret) ON t TO regress_columns_group;
SELECT track('t');
SELECT emits('put /t/1={k: 1, v: a, open: null, secret: hidden}', 'track takes the column in once all may select it');

CALL start_over();
GRANT SELECT ON t TO regress_columns_reader;
SELECT grant_prefix('regress_columns_reader', '/t/', 'read');
BEGIN;
ALTER TABLE t ADD secret text DEFAULT 'hidden', ADD open int;
ALTER TABLE t ADD pin int;
UPDATE t SET v = 'b';
REVOKE SELECT ON t FROM regress_columns_reader;
GRANT SELECT (k, v, open) ON t TO regress_columns_reader;
COMMIT;
SELECT is(listing(e), '/t/1={k: 1, v: b, open: null}', 'so does one that the same migration then closes to a reader')
FROM range('/t/') e;

CALL start_over();
SELECT grant_prefix('public', '/t/', 'read');
ALTER TABLE t ADD secret text DEFAULT 'hidden';
SELECT emits(' (verify: /t/ column "secret" is left out of the values)', 'a grant of a prefix keeps a column out');
SELECT track('t', columns => '{*}');
ALTER TABLE t ADD n int;
SELECT emits('put /t/1={k: 1, v: a, secret: hidden} | put /t/1={k: 1, n: null, v: a, secret: hidden}',
             'a star follows whoever reads');

-- exclude_columns

CALL start_over($$, exclude_columns => '{v,password}'$$);
SELECT is(listing(e), '/t/1={k: 1}', 'an excluded column is not in the values') FROM range('/t/') e;
ALTER TABLE t ADD password text;
SELECT emits('', 'nor is one that comes later');
ALTER TABLE t RENAME password TO old_password;
ALTER TABLE t ADD password text;
SELECT track('t', columns => '{*}');
SELECT emits('', 'a rename brings in neither the column nor the next of its old name');
ALTER TABLE t DROP password, ADD draft text;
ALTER TABLE t RENAME draft TO password;
SELECT emits('put /t/1={k: 1, draft: null} | put /t/1={k: 1}', 'a column that takes an excluded name leaves');
SELECT results_eq($$SELECT columns, follows, exclude_columns FROM tracked WHERE tbl = 't'::regclass$$,
                  $$VALUES ('{k}'::text[], 'all', '{v,password,old_password}'::text[])$$, 'tracked shows all this');
SELECT track('t', exclude_columns => '{password,old_password}');
SELECT emits('put /t/1={k: 1, v: a}', 'a column that is no longer excluded joins');

SELECT raises(format($$SELECT track('t', %s)$$, argument), code, 'track refuses ' || argument)
FROM (VALUES ($$columns => '{*,v}'$$, '22023'),
             ($$columns => '{password}'$$, '22023'),
             ($$columns => '{v}', exclude_columns => '{v}'$$, '22023'),
             ($$exclude_columns => '{v,v}'$$, '22023'),
             ($$exclude_columns => ARRAY[repeat('n', 64)]$$, '22023'),
             ($$exclude_columns => '{NULL}'$$, '22004')) AS cases (argument, code);

DROP TABLE t;
DROP ROLE regress_columns_reader, regress_columns_group;
SELECT finish();
