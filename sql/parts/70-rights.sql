/* Rights */

CREATE OR REPLACE FUNCTION grant_prefix(role name, prefix text, access text) RETURNS void
    AS 'MODULE_PATHNAME', 'etcdwatch_grant_prefix' LANGUAGE C;
COMMENT ON FUNCTION grant_prefix IS 'let a role read or write the keys with a prefix';

CREATE OR REPLACE FUNCTION revoke_prefix(role name, prefix text) RETURNS void
    AS 'MODULE_PATHNAME', 'etcdwatch_revoke_prefix' LANGUAGE C;
COMMENT ON FUNCTION revoke_prefix IS 'take back what grant_prefix() gave';

CREATE OR REPLACE VIEW grants WITH (security_barrier) AS
    SELECT CASE grantee::oid WHEN 0 THEN 'public' ELSE pg_get_userbyid(grantee) END AS role,
           prefix,
           CASE WHEN may_write THEN 'write' ELSE 'read' END AS access,
           nullif(tbl, 0)::regclass AS tbl
    FROM stored_prefix_grants
    WHERE grantee::oid = 0
       OR grantee IN (SELECT oid FROM pg_roles)
          AND (pg_has_role(grantee, 'USAGE')
               OR coalesce(pg_has_role((SELECT relowner FROM pg_class WHERE oid = tbl), 'USAGE'),
                           pg_has_role('pg_database_owner', 'USAGE')));
COMMENT ON VIEW grants IS 'the prefixes that the current role has, or may revoke';
