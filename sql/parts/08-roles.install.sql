/* The type in which the storage names roles */

CREATE TYPE stored_role;
CREATE FUNCTION stored_role_in(cstring) RETURNS stored_role
    AS 'MODULE_PATHNAME', 'etcdwatch_stored_role_in' LANGUAGE C STRICT STABLE;
CREATE FUNCTION stored_role_out(stored_role) RETURNS cstring
    AS 'MODULE_PATHNAME', 'etcdwatch_stored_role_out' LANGUAGE C STRICT STABLE;
CREATE TYPE stored_role (INPUT = stored_role_in, OUTPUT = stored_role_out, LIKE = oid);
CREATE CAST (stored_role AS oid) WITHOUT FUNCTION AS IMPLICIT;
COMMENT ON TYPE stored_role IS 'internal: a regrole that can be restored where the role is missing';
COMMENT ON FUNCTION stored_role_in IS 'internal: input of stored_role';
COMMENT ON FUNCTION stored_role_out IS 'internal: output of stored_role';
COMMENT ON CAST (stored_role AS oid) IS 'internal: lets stored_role be indexed and compared';
