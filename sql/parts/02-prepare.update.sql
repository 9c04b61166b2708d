SET LOCAL search_path = pg_catalog, pg_temp;

/* This fails in a server that still runs the library of 1.0. */
CREATE PROCEDURE @extschema@.hurry_watchers(milliseconds int)
    AS 'MODULE_PATHNAME', 'etcdwatch_hurry_watchers' LANGUAGE C;

/*
 * Lock everything, in the order in which most transactions do.  For the others
 * we step back and try again, so that they wait and meet no deadlock.
 */
DO $$
DECLARE
    allowed interval = nullif(current_setting('lock_timeout')::interval, '0');
    began timestamptz = clock_timestamp();
    patience int = 200;
    view name;
BEGIN
    SET LOCAL deadlock_timeout = '50ms'; -- also ends an autovacuum that is in the way
    LOOP
        BEGIN
            PERFORM set_config('lock_timeout', patience::text, true);
            CALL @extschema@.hurry_watchers(patience);

            /* LOCK would lock a view's tables too. */
            FOREACH view IN ARRAY '{status, watchers, leases, tracked, grants, subscriptions}'::name[]
            LOOP
                EXECUTE format('ALTER VIEW @extschema@.%I RESET (check_option)', view);
            END LOOP;
            LOCK @extschema@.progress, @extschema@.history, @extschema@.commits,
                @extschema@.epochs, @extschema@.compactions, @extschema@.restores,
                @extschema@.plain_keys, @extschema@.granted_leases, @extschema@.leased_rows,
                @extschema@.tracked_tables, @extschema@.generations, @extschema@.prefix_grants,
                @extschema@.channels;
            EXIT;
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            IF clock_timestamp() - began > allowed THEN
                RAISE;
            END IF;
            patience = least(2 * patience, 60000);
        END;
    END LOOP;
    CALL @extschema@.hurry_watchers(0);
END
$$;
DROP PROCEDURE @extschema@.hurry_watchers(int);

/* What is there already keeps its privileges. */
SELECT set_config('etcdwatch_update.old_objects', array_agg(objid)::text, true)
FROM pg_depend, pg_extension
WHERE deptype = 'e' AND refobjid = pg_extension.oid AND extname = 'etcdwatch';

/*
 * Users' views and functions may depend on a function, so it cannot be dropped,
 * and CREATE OR REPLACE cannot lengthen its signature.  These do that in place;
 * the declaration then supplies names and defaults.  Stored calls stay valid,
 * because defaults are filled in only when a call is planned.  They take text, so
 * that no overload is a better match for a literal.
 */

CREATE PROCEDURE @extschema@.append_arguments(routine text, types text)
BEGIN ATOMIC
    UPDATE pg_proc
    SET proargtypes = array_to_string(proargtypes::oid[] || types::regtype[]::oid[], ' ')::oidvector,
        pronargs = pronargs + cardinality(types::regtype[]),
        proargnames = NULL, pronargdefaults = 0, proargdefaults = NULL
    WHERE oid = ('@extschema@.' || routine)::regproc AND proargmodes IS NULL;
END;

CREATE PROCEDURE @extschema@.append_columns(routine text, names text, types text)
BEGIN ATOMIC
    UPDATE pg_proc
    SET proallargtypes = proallargtypes || types::regtype[]::oid[],
        proargnames = proargnames || names::text[],
        proargmodes = proargmodes ||
            array_fill(proargmodes[cardinality(proargmodes)], ARRAY[cardinality(types::regtype[])])
    WHERE oid = ('@extschema@.' || routine)::regproc;
END;

SET LOCAL search_path = @extschema@, pg_temp;
