/* Compaction */

CREATE OR REPLACE FUNCTION compact(revision bigint) RETURNS void
    AS 'MODULE_PATHNAME', 'etcdwatch_compact' LANGUAGE C;
COMMENT ON FUNCTION compact IS 'give up the history before a revision';

CREATE OR REPLACE FUNCTION compacted_revision() RETURNS bigint
    AS 'MODULE_PATHNAME', 'etcdwatch_compacted_revision' LANGUAGE C;
COMMENT ON FUNCTION compacted_revision IS 'the revision before which history is given up';
