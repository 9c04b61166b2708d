/* Writing */

CREATE OR REPLACE FUNCTION put(key text, value text, lease bigint = NULL) RETURNS void
    AS 'MODULE_PATHNAME', 'etcdwatch_put' LANGUAGE C;
COMMENT ON FUNCTION put IS 'set a key';

CREATE OR REPLACE FUNCTION delete(key text) RETURNS boolean
    AS 'MODULE_PATHNAME', 'etcdwatch_delete' LANGUAGE C;
COMMENT ON FUNCTION delete IS 'delete a key, and tell whether it existed';

CREATE OR REPLACE FUNCTION delete_prefix(prefix text) RETURNS bigint
    AS 'MODULE_PATHNAME', 'etcdwatch_delete_prefix' LANGUAGE C;
COMMENT ON FUNCTION delete_prefix IS 'delete the keys with a prefix, and count them';

CREATE OR REPLACE FUNCTION put_if(key text, value text, mod_revision bigint, lease bigint = NULL)
    RETURNS boolean
    AS 'MODULE_PATHNAME', 'etcdwatch_put_if' LANGUAGE C;
COMMENT ON FUNCTION put_if IS 'set a key if it was last changed at mod_revision (0: is absent)';

CREATE OR REPLACE FUNCTION delete_if(key text, mod_revision bigint) RETURNS boolean
    AS 'MODULE_PATHNAME', 'etcdwatch_delete_if' LANGUAGE C;
COMMENT ON FUNCTION delete_if IS 'delete a key if it was last changed at mod_revision';
