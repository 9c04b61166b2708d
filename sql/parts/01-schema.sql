/*
 * Whoever made the schema before a superuser installed us could have put a
 * function there that this script would call, and could later rename or drop
 * the schema.  So we take it over, and run code only with pg_catalog on the path.
 */

SET LOCAL search_path = pg_catalog, pg_temp;

CREATE PROCEDURE @extschema@.refuse_strangers() SET search_path = pg_catalog, pg_temp
LANGUAGE plpgsql AS $$
DECLARE
    stranger text;
BEGIN
    SELECT pg_describe_object(class, object.oid, 0) INTO stranger
    FROM (SELECT tableoid, oid, pronamespace, proowner FROM pg_proc
          UNION ALL
          SELECT tableoid, oid, oprnamespace, oprowner FROM pg_operator
         ) AS object (class, oid, schema, owner)
    WHERE schema = '@extschema@'::regnamespace
      AND owner NOT IN (SELECT oid FROM pg_roles WHERE rolsuper)
      AND NOT EXISTS (SELECT FROM pg_depend
                      WHERE classid = class AND objid = object.oid AND deptype = 'e');
    IF FOUND THEN
        RAISE insufficient_privilege USING
            MESSAGE = stranger || ' does not belong to a superuser',
            DETAIL = 'It could be called in place of a built-in one, with the caller''s rights.',
            HINT = 'Drop it, or move it out of the schema @extschema@.';
    END IF;
END
$$;
CALL @extschema@.refuse_strangers();

DO $$
DECLARE
    grantee text;
BEGIN
    IF NOT (SELECT rolsuper FROM pg_namespace JOIN pg_roles ON pg_roles.oid = nspowner
            WHERE nspname = '@extschema@') THEN
        ALTER SCHEMA @extschema@ OWNER TO CURRENT_USER;
    END IF;
    FOR grantee IN
        SELECT CASE acl.grantee WHEN 0 THEN 'PUBLIC' ELSE acl.grantee::regrole::text END
        FROM pg_namespace, aclexplode(nspacl) acl
        WHERE nspname = '@extschema@' AND privilege_type = 'CREATE' AND acl.grantee <> nspowner
    LOOP
        EXECUTE format('REVOKE CREATE ON SCHEMA @extschema@ FROM %s CASCADE', grantee);
    END LOOP;
END
$$;

SET LOCAL search_path = @extschema@, pg_temp;
