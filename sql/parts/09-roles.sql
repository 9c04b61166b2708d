/* A subscription with binary = true wants these even to copy an empty table. */

CREATE FUNCTION stored_role_recv(internal) RETURNS stored_role
    AS 'oidrecv' LANGUAGE internal STRICT IMMUTABLE;
CREATE FUNCTION stored_role_send(stored_role) RETURNS bytea
    AS 'oidsend' LANGUAGE internal STRICT IMMUTABLE;
ALTER TYPE stored_role SET (RECEIVE = stored_role_recv, SEND = stored_role_send);
COMMENT ON FUNCTION stored_role_recv IS 'internal: binary input of stored_role';
COMMENT ON FUNCTION stored_role_send IS 'internal: binary output of stored_role';
