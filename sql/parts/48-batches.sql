/* Batches */

CREATE OR REPLACE PROCEDURE batch(requests jsonb, INOUT results jsonb = NULL)
    AS 'MODULE_PATHNAME', 'etcdwatch_batch' LANGUAGE C;
COMMENT ON PROCEDURE batch IS 'run independent requests, each at its own revision, in one commit';

CREATE OR REPLACE PROCEDURE batch_bytes(requests bytea, INOUT results bytea = NULL)
    AS 'MODULE_PATHNAME', 'etcdwatch_batch_bytes' LANGUAGE C;
COMMENT ON PROCEDURE batch_bytes IS 'batch() in a packed form';

CREATE OR REPLACE FUNCTION read_batch_bytes(requests bytea) RETURNS bytea
    AS 'MODULE_PATHNAME', 'etcdwatch_read_batch_bytes' LANGUAGE C;
COMMENT ON FUNCTION read_batch_bytes IS 'batch_bytes() for requests that only read';

CREATE OR REPLACE PROCEDURE txn(request jsonb, INOUT succeeded boolean = NULL,
                                INOUT revision bigint = NULL, INOUT responses jsonb = NULL)
    AS 'MODULE_PATHNAME', 'etcdwatch_txn' LANGUAGE C;
COMMENT ON PROCEDURE txn IS 'compare keys, run one of two lists of operations, and commit';

CREATE OR REPLACE FUNCTION last_commit_revision() RETURNS bigint
    AS 'MODULE_PATHNAME', 'etcdwatch_last_commit_revision' LANGUAGE C;
COMMENT ON FUNCTION last_commit_revision IS 'the revision of this session''s last commit that had one';
