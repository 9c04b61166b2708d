/*
 * Statistics would show samples of the storage.  And only the relations that a
 * view reads count as populated, so that no query can read the others.
 */

SET LOCAL search_path = pg_catalog, pg_temp;
DO $$
DECLARE
    storage oid[] = ARRAY(
        SELECT ev_class FROM pg_rewrite r JOIN pg_depend ON (classid, objid) = (r.tableoid, r.oid)
        WHERE refclassid = 'pg_proc'::regclass AND refobjid = '@extschema@.sealed()'::regprocedure);
    command text;
BEGIN
    FOR command IN
        SELECT format('ALTER TABLE %s ALTER %I SET STATISTICS 0', attrelid::regclass, attname)
        FROM pg_attribute
        WHERE attrelid = ANY (storage) AND attnum > 0
    LOOP
        EXECUTE command;
    END LOOP;
    ALTER INDEX @extschema@.stored_history_versions ALTER 2 SET STATISTICS 0;

    UPDATE pg_class SET relispopulated = true
    WHERE oid = ANY (storage)
      AND oid IN (SELECT refobjid
                  FROM pg_rewrite r JOIN pg_depend ON (classid, objid) = (r.tableoid, r.oid)
                  WHERE refclassid = 'pg_class'::regclass AND refobjid <> ev_class);
END
$$;
SET LOCAL search_path = @extschema@, pg_temp;
