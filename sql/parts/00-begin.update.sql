\echo Use "ALTER EXTENSION etcdwatch UPDATE" to load this file. \quit

/* What is there already keeps its privileges. */
SELECT set_config('etcdwatch_update.old_objects', array_agg(objid)::text, true)
FROM pg_depend, pg_extension
WHERE deptype = 'e' AND refobjid = pg_extension.oid AND extname = 'etcdwatch';

/*
 * Users' views and functions may depend on a function, so it cannot be dropped,
 * and CREATE OR REPLACE cannot lengthen its signature.  These do that in place;
 * the declaration then supplies names and defaults.  Stored calls stay valid,
 * because defaults are filled in only when a call is planned.
 */

CREATE PROCEDURE append_arguments(routine regproc, types regtype[])
BEGIN ATOMIC
    UPDATE pg_proc
    SET proargtypes = array_to_string(proargtypes::oid[] || types::oid[], ' ')::oidvector,
        pronargs = pronargs + cardinality(types),
        proargnames = NULL, pronargdefaults = 0, proargdefaults = NULL
    WHERE oid = routine AND proargmodes IS NULL;
END;

CREATE PROCEDURE append_columns(routine regproc, names text[], types regtype[])
BEGIN ATOMIC
    UPDATE pg_proc
    SET proallargtypes = proallargtypes || types::oid[],
        proargnames = proargnames || names,
        proargmodes = proargmodes ||
            array_fill(proargmodes[cardinality(proargmodes)], ARRAY[cardinality(types)])
    WHERE oid = routine;
END;
