/* Leases */

CREATE OR REPLACE FUNCTION lease_grant(ttl interval, id bigint = NULL) RETURNS bigint
    AS 'MODULE_PATHNAME', 'etcdwatch_lease_grant' LANGUAGE C;
COMMENT ON FUNCTION lease_grant IS 'make a lease, and return its id';

CREATE OR REPLACE FUNCTION lease_renew(id bigint) RETURNS interval
    AS 'MODULE_PATHNAME', 'etcdwatch_lease_renew' LANGUAGE C;
COMMENT ON FUNCTION lease_renew IS 'give a lease its full time again';

CREATE OR REPLACE FUNCTION lease_renew_many(ids bigint[]) RETURNS SETOF bigint
    AS 'MODULE_PATHNAME', 'etcdwatch_lease_renew_many' LANGUAGE C;
COMMENT ON FUNCTION lease_renew_many IS 'renew leases, and return the ids that are gone';

CREATE OR REPLACE FUNCTION lease_revoke(id bigint) RETURNS void
    AS 'MODULE_PATHNAME', 'etcdwatch_lease_revoke' LANGUAGE C;
COMMENT ON FUNCTION lease_revoke IS 'end a lease, and delete its keys and rows';

CREATE OR REPLACE FUNCTION lease_keys(id bigint) RETURNS SETOF text
    AS 'MODULE_PATHNAME', 'etcdwatch_lease_keys' LANGUAGE C;
COMMENT ON FUNCTION lease_keys IS 'the keys that hang on a lease';

CREATE OR REPLACE FUNCTION lease_keys_bytes(id bigint) RETURNS SETOF bytea
    AS 'MODULE_PATHNAME', 'etcdwatch_lease_keys_bytes' LANGUAGE C;
COMMENT ON FUNCTION lease_keys_bytes IS 'lease_keys() for any bytes';

CREATE OR REPLACE FUNCTION lease_remaining(id bigint) RETURNS interval
    AS 'MODULE_PATHNAME', 'etcdwatch_lease_remaining' LANGUAGE C;
COMMENT ON FUNCTION lease_remaining IS 'internal: a column of the leases view';

CREATE OR REPLACE VIEW leases WITH (security_barrier) AS
    SELECT id, ttl, lease_remaining(id) AS remaining, owner::oid::regrole, last_error
    FROM stored_granted_leases
    WHERE pg_has_role(owner, 'USAGE') OR pg_has_role('pg_read_all_stats', 'USAGE');
COMMENT ON VIEW leases IS 'the leases of the current role''s roles; all, for pg_monitor';
