-- A property test: random DML, DDL, savepoints and rollbacks on random schemas.
-- After every commit a watcher's copy, range and the table must agree.
--
-- The environment variables TEST_SEED and TEST_SCHEMAS replay or lengthen a run.
\ir harness.psql

\set seed 1
\set schemas 12
\getenv seed TEST_SEED
\getenv schemas TEST_SCHEMAS
SET synchronous_commit = off;
SET TimeZone = 'UTC';
SET DateStyle = 'ISO';

CREATE FUNCTION below(n int) RETURNS int RETURN floor(random() * n);
CREATE FUNCTION one_of(VARIADIC choices text[]) RETURNS text RETURN choices[1 + below(cardinality(choices))];

-- Each expression turns a small number into a value of its type, one to one.
CREATE TABLE sample (type text, expression text, can_be_key boolean);
INSERT INTO sample VALUES
    ('integer', '%s', true),
    ('text', $$translate((%s)::text, '123', '/%%é')$$, true),
    ('numeric', '(%s) * 0.50', true),
    ('uuid', 'md5((%s)::text)::uuid', true),
    ('timestamp with time zone', 'to_timestamp((%s) * 1e7)', true),
    ('double precision', '(%s) / 3::float8', false),
    ('jsonb', $$jsonb_build_object('n', %s)$$, false),
    ('integer[]', 'ARRAY[%s, NULL]', false),
    ('bytea', $$repeat(md5((%s)::text), 300)::bytea$$, false);

CREATE FUNCTION any_type(for_key boolean = false) RETURNS text
RETURN (SELECT type FROM sample WHERE can_be_key OR NOT for_key ORDER BY random() LIMIT 1);

CREATE FUNCTION value_of(wanted text, number text) RETURNS text
RETURN (SELECT format(expression, number) FROM sample WHERE type = wanted);

-- The table is always t.  A column's initial tells its part: key, tracked value or untracked.
CREATE VIEW t_column AS
SELECT attname::text AS name, atttypid::regtype::text AS type, left(attname, 1) AS part, attnum
FROM pg_attribute WHERE attrelid = to_regclass('t') AND attnum > 0 AND NOT attisdropped;

CREATE FUNCTION columns_of(parts text) RETURNS text[]
RETURN ARRAY(SELECT name FROM t_column WHERE strpos(parts, part) > 0 ORDER BY attnum);

CREATE FUNCTION any_column(parts text) RETURNS t_column
RETURN (SELECT c FROM t_column c WHERE strpos(parts, part) > 0 ORDER BY attnum
        OFFSET below(cardinality(columns_of(parts))) LIMIT 1);

CREATE SEQUENCE suffix;
CREATE FUNCTION new_name(part text) RETURNS text RETURN part || nextval('suffix');

-- What the keys must be, worked out from the SQL reference alone.
CREATE FUNCTION table_as_keys() RETURNS TABLE (key text, value jsonb) LANGUAGE plpgsql AS $$
DECLARE
    names text[] := columns_of('k');
    key_text text := names[cardinality(names)] || '::text';
BEGIN
    FOR n IN REVERSE cardinality(names) - 1 .. 1 LOOP
        key_text := format($e$replace(replace(%s::text, '%%', '%%25'), '/', '%%2F') || '/' || %s$e$,
                           names[n], key_text);
    END LOOP;
    RETURN QUERY EXECUTE format($q$SELECT '/t/' || %s, to_jsonb(t) - $1 FROM t$q$, key_text) USING columns_of('u');
END $$;

CREATE FUNCTION table_state() RETURNS text
RETURN (SELECT coalesce(jsonb_object_agg(key, value), '{}')::text FROM table_as_keys());

CREATE FUNCTION range_state(at_revision bigint) RETURNS text
RETURN (SELECT coalesce(jsonb_object_agg(key, value::jsonb), '{}')::text FROM range('/t/', at_revision));

-- Statements

CREATE FUNCTION random_schema() RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    key_columns text[] := ARRAY(SELECT new_name('k') FROM generate_series(0, below(3)));
    columns text[] := key_columns || ARRAY(SELECT new_name(one_of('v', 'v', 'u')) FROM generate_series(0, below(3)));
    typed text := string_agg(c || ' ' || any_type(c = ANY (key_columns)), ', ') FROM unnest(columns) c;
    definition text := format('CREATE TABLE t (%s, PRIMARY KEY (%s))', typed, array_to_string(key_columns, ', '));
BEGIN
    IF below(2) = 0 THEN
        RETURN definition;
    END IF;
    RETURN format('%s PARTITION BY HASH (%s);
                   CREATE TABLE part0 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0);
                   CREATE TABLE part1 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1)',
                  definition, key_columns[1]);
END $$;

CREATE FUNCTION random_dml() RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    k t_column := any_column('k');
    c t_column := any_column('kvu');
    some_rows text := format('%s %s %s', k.name, one_of('=', '<', '>'), value_of(k.type, below(8)::text));
    assignment text := format('%s = %s', c.name, value_of(c.type, below(8)::text));
    row_of_n text := string_agg(value_of(type, 'n + ' || below(2)) || ' AS ' || name, ', ' ORDER BY attnum)
                     FROM t_column;
    new_rows text := format('SELECT %s FROM generate_series(%s, %s) n', row_of_n, below(5), 3 + below(5));
    key_list text := array_to_string(columns_of('k'), ', ');
    insert_rows text := format('INSERT INTO t %s ON CONFLICT DO NOTHING', new_rows);
BEGIN
    RETURN one_of(
        insert_rows,
        insert_rows,
        format('INSERT INTO t %s ON CONFLICT (%s) DO UPDATE SET %3$s = excluded.%3$s', new_rows, key_list, c.name),
        format('UPDATE t SET %s WHERE %s', assignment, some_rows),
        format('UPDATE t SET %1$s = %1$s', c.name),
        format('DELETE FROM t WHERE %s', some_rows),
        format('MERGE INTO t USING (%1$s) s ON s.%2$s = t.%2$s WHEN MATCHED THEN DELETE
                WHEN NOT MATCHED THEN INSERT VALUES (s.%3$s)',
               new_rows, k.name, array_to_string(columns_of('kvu'), ', s.')));
END $$;

CREATE FUNCTION track_call() RETURNS text RETURN $$SELECT track('t', '/t/', columns_of('kv'))$$;

CREATE FUNCTION random_ddl() RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    c t_column := any_column('kvu');
    new_type text := any_type(c.part = 'k');
    part int := below(2);
    choices text[] := ARRAY[
        'TRUNCATE t',
        format('ALTER TABLE t ADD %s %s DEFAULT %s', new_name('u'), new_type, value_of(new_type, '1')),
        format('ALTER TABLE t ADD %s %s; %s', new_name('v'), new_type, track_call()),
        format('ALTER TABLE t RENAME %s TO %s', c.name, new_name(c.part)),
        'ALTER TABLE t RENAME TO away; ALTER TABLE away RENAME TO t',
        format('ALTER TABLE t %s TRIGGER ALL', one_of('DISABLE', 'ENABLE')),
        format('SET session_replication_role = %s', one_of('replica', 'origin')),
        format($s$SELECT untrack('t'); %s; %s$s$, random_dml(), track_call()),
        $s$SELECT resync('t')$s$];
BEGIN
    IF c.part <> 'k' THEN
        choices := choices || format('ALTER TABLE t DROP %s', c.name);
    END IF;
    IF c.part <> 'k' OR to_regclass('part0') IS NULL THEN
        choices := choices || format('ALTER TABLE t ALTER %1$s DROP DEFAULT, ALTER %1$s TYPE %2$s USING %3$s', c.name,
                                     new_type, value_of(new_type, format('hashtext(%s::text) & 1023', c.name)));
    END IF;
    IF to_regclass('part0') IS NULL THEN
        RETURN one_of(VARIADIC choices || ARRAY[
            'CREATE TABLE copy (LIKE t INCLUDING ALL); INSERT INTO copy TABLE t; DROP TABLE t;
             ALTER TABLE copy RENAME TO t; ' || track_call()]);
    END IF;
    RETURN one_of(VARIADIC choices || ARRAY[
        format('TRUNCATE part%s', part),
        format('DROP TABLE part%1$s;
                CREATE TABLE part%1$s PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER %1$s)', part),
        format('ALTER TABLE t DETACH PARTITION part%1$s; DELETE FROM part%1$s WHERE hashtext(%2$s::text) > 0;
                ALTER TABLE t ATTACH PARTITION part%1$s FOR VALUES WITH (MODULUS 2, REMAINDER %1$s)', part, c.name)]);
END $$;

-- Runs a few statements, some in nested savepoints, of which some roll back.  Gives their text.
CREATE FUNCTION random_work(depth int) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    statement text;
    script text := '';
BEGIN
    FOR n IN 0..below(4) LOOP
        BEGIN
            IF depth < 2 AND below(5) = 0 THEN
                statement := format(E'SAVEPOINT s;\n%s', random_work(depth + 1));
                IF below(2) = 0 THEN
                    RAISE SQLSTATE 'UNDO0';
                END IF;
                statement := statement || 'RELEASE s';
            ELSE
                statement := CASE below(4) WHEN 0 THEN random_ddl() ELSE random_dml() END;
                EXECUTE statement;
            END IF;
        EXCEPTION
            WHEN SQLSTATE 'UNDO0' THEN statement := statement || 'ROLLBACK TO s; RELEASE s';
            WHEN unique_violation THEN statement := statement || ' /* fails */';
        END;
        script := script || statement || E';\n';
    END LOOP;
    RETURN script;
END $$;

-- The watcher

CREATE TABLE mirror (key text PRIMARY KEY, value text, version bigint);

-- Applies the events of one commit in small batches, and checks each against the mirror.
CREATE PROCEDURE follow(after_revision bigint, script text) LANGUAGE plpgsql AS $$
DECLARE
    e event;
    old mirror;
BEGIN
    FOR e IN SELECT * FROM catch_up('/t/', after_revision, 1 + below(6), split => below(2) = 0)
             WHERE type <> 'progress' LOOP
        DELETE FROM mirror WHERE key = e.key RETURNING * INTO old;
        ASSERT e.revision = revision(), format(E'%s is not in the commit''s revision after\n%s', e, script);
        ASSERT e.prev_value IS NOT DISTINCT FROM old.value, format(E'%s does not follow %s after\n%s', e, old, script);
        ASSERT e.value IS DISTINCT FROM old.value, format(E'%s changes nothing after\n%s', e, script);
        IF e.type = 'put' THEN
            ASSERT e.version = coalesce(old.version, 0) + 1, format(E'%s has the wrong version after\n%s', e, script);
            INSERT INTO mirror VALUES (e.key, e.value, e.version);
        END IF;
    END LOOP;
END $$;

CREATE TABLE observed (n serial, script text, revision bigint, in_table text, in_range text, in_mirror text);

CREATE PROCEDURE run(schemas int, transactions int) LANGUAGE plpgsql AS $$
DECLARE
    script text;
    before bigint;
BEGIN
    FOR n IN 0 .. schemas * transactions - 1 LOOP
        before := revision();
        IF n % transactions = 0 THEN
            script := format('DROP TABLE IF EXISTS t; %s; %s', random_schema(), track_call());
            EXECUTE script;
        ELSE
            script := random_work(0);
            IF below(4) = 0 THEN
                ASSERT range_state(NULL) = table_state(),
                       format(E'range misses the caller''s changes after\n%s', script);
            END IF;
            IF below(8) = 0 THEN
                script := script || 'ROLLBACK';
                ROLLBACK;
            END IF;
        END IF;
        COMMIT;
        CALL follow(before, script);
        INSERT INTO observed (script, revision, in_table, in_range, in_mirror)
        SELECT script, revision(), table_state(), range_state(NULL),
               coalesce(jsonb_object_agg(key, value::jsonb), '{}')::text
        FROM mirror;
        COMMIT;
    END LOOP;
END $$;

SELECT setseed(1.0 / :seed);
CALL run(:schemas, 25);

SELECT is_empty(format('SELECT * FROM observed WHERE %s <> in_table ORDER BY n LIMIT 1', state),
                format('seed %s: %s', :seed, description))
FROM (VALUES ('in_mirror', 'after every commit the watcher''s copy equals the table'),
             ('in_range', 'and so does range'),
             ('range_state(revision)', 'and range still gives each of those states')) AS checks (state, description);
SELECT is_empty('SELECT verify()', 'verify agrees');
SELECT cmp_ok(count(DISTINCT in_table), '>', count(*) / 3, 'the run went through many states') FROM observed;

SELECT finish();
