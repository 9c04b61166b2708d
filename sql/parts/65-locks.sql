/* Locks and elections */

CREATE OR REPLACE FUNCTION try_lock(name text, lease bigint, value text = '') RETURNS bigint
    AS 'MODULE_PATHNAME', 'etcdwatch_try_lock' LANGUAGE C;
COMMENT ON FUNCTION try_lock IS 'take a lock and return its token, or NULL without waiting';

CREATE OR REPLACE PROCEDURE lock(name text, lease bigint, timeout interval = NULL, value text = '',
                      INOUT token bigint = NULL)
    AS 'MODULE_PATHNAME', 'etcdwatch_lock' LANGUAGE C;
COMMENT ON PROCEDURE lock IS 'wait in line for a lock, take it and commit';

CREATE OR REPLACE FUNCTION unlock(name text, lease bigint) RETURNS boolean
    AS 'MODULE_PATHNAME', 'etcdwatch_unlock' LANGUAGE C;
COMMENT ON FUNCTION unlock IS 'release a lock, and tell whether the lease held it';

CREATE OR REPLACE FUNCTION holder(name text) RETURNS TABLE (token bigint, lease bigint, value text)
    AS 'MODULE_PATHNAME', 'etcdwatch_holder' LANGUAGE C ROWS 1;
COMMENT ON FUNCTION holder IS 'who holds a lock';

CREATE OR REPLACE FUNCTION fence(name text, token bigint) RETURNS boolean
    AS 'MODULE_PATHNAME', 'etcdwatch_fence' LANGUAGE C;
COMMENT ON FUNCTION fence IS 'let this transaction commit only while a token holds a lock';

CREATE OR REPLACE FUNCTION list_locks()
    RETURNS TABLE (name text, token bigint, lease bigint, owner regrole, waiters integer[])
    AS 'MODULE_PATHNAME', 'etcdwatch_list_locks' LANGUAGE C ROWS 100;
COMMENT ON FUNCTION list_locks IS 'internal: the rows of the locks view';

CREATE OR REPLACE VIEW locks AS SELECT * FROM list_locks();
COMMENT ON VIEW locks IS 'the locks that the current role''s roles hold or wait for; all, for pg_monitor';
