/*
 * The functions check rights themselves, so routines and views are open to all
 * but for those named here.  Default privileges have no say.
 */

SET LOCAL search_path = pg_catalog, pg_temp;
DO $$
DECLARE
    for_monitors name[] = '{status, read_status, history_sizes}';
    for_nobody name[] = '{sealed, restore_row}';
    old_objects oid[] = nullif(current_setting('etcdwatch_update.old_objects', true), '');
    object record;
    is_open boolean;
    grantee text;
BEGIN
    FOR object IN
        SELECT oid, proname AS name, 'ROUTINE ' || oid::regprocedure AS target, 'EXECUTE' AS use,
               proowner AS owner, coalesce(proacl, acldefault('f', proowner)) AS acl
        FROM pg_proc
        WHERE pronamespace = '@extschema@'::regnamespace
        UNION ALL
        SELECT oid, relname, 'TABLE ' || oid::regclass, CASE WHEN relkind <> 'm' THEN 'SELECT' END,
               relowner, relacl
        FROM pg_class
        WHERE relnamespace = '@extschema@'::regnamespace AND relkind IN ('r', 'm', 'v')
    LOOP
        CONTINUE WHEN object.oid = ANY (old_objects)
            OR NOT EXISTS (SELECT FROM pg_depend WHERE objid = object.oid AND deptype = 'e');
        is_open = object.name <> ALL (for_monitors || for_nobody);

        FOR grantee IN
            SELECT DISTINCT CASE acl.grantee WHEN 0 THEN 'PUBLIC' ELSE acl.grantee::regrole::text END
            FROM aclexplode(object.acl) acl
            WHERE acl.grantee <> object.owner
              AND NOT (is_open AND acl.grantee = 0 AND privilege_type = 'EXECUTE')
        LOOP
            EXECUTE format('REVOKE ALL ON %s FROM %s', object.target, grantee);
        END LOOP;

        CONTINUE WHEN object.use IS NULL OR object.name = ANY (for_nobody);
        EXECUTE format('GRANT %s ON %s TO %s', object.use, object.target,
                       CASE WHEN is_open THEN 'PUBLIC' ELSE 'pg_monitor, pg_database_owner' END);
    END LOOP;
END
$$;
SET LOCAL search_path = @extschema@, pg_temp;
