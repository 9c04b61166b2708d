\echo Use "CREATE EXTENSION etcdwatch_inject" to load this file. \quit

CREATE FUNCTION attach(point text, action text, pid int = NULL, times int = NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'etcdwatch_inject_attach';
COMMENT ON FUNCTION attach IS
    'run an action whenever a process (default: any in this database) reaches the point';

CREATE FUNCTION detach(point text)
RETURNS void LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'etcdwatch_inject_detach';
COMMENT ON FUNCTION detach IS 'remove the actions of a point and release its waiters';

CREATE FUNCTION waiting(point text)
RETURNS SETOF int LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'etcdwatch_inject_waiting';
COMMENT ON FUNCTION waiting IS 'the processes that the action "wait" holds at the point';

CREATE FUNCTION advance_clock(amount interval)
RETURNS void LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'etcdwatch_inject_advance_clock';
COMMENT ON FUNCTION advance_clock IS 'move the lease clock of this database forward';

CREATE FUNCTION corked()
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'etcdwatch_inject_corked';
COMMENT ON FUNCTION corked IS 'whether this connection''s TCP socket holds back partial packets';

CREATE FUNCTION run_without_socket(query text)
RETURNS bigint LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'etcdwatch_inject_run_without_socket';
COMMENT ON FUNCTION run_without_socket IS 'run a query as a background worker would, and count its rows';

CREATE FUNCTION run_unannounced(statement text)
RETURNS void LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'etcdwatch_inject_run_unannounced';
COMMENT ON FUNCTION run_unannounced IS 'run DDL past the utility hook, as an extension does from C';

CREATE FUNCTION alarm_at_exit()
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'etcdwatch_inject_alarm_at_exit';
COMMENT ON FUNCTION alarm_at_exit IS 'have a timer that this process leaves running fire as the last step of its exit';
