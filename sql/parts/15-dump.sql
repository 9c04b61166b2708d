/*
 * pg_dump reads the storage through an empty table, whose condition supplies
 * the rows.  A trigger takes a restore's rows from there to the storage.
 */

CREATE TABLE dump (
    relation text,
    fields   text[],
    PRIMARY KEY (relation, fields) -- tools and publications want one
) USING heap;

CREATE FUNCTION dump_rows() RETURNS SETOF dump
    AS 'MODULE_PATHNAME', 'etcdwatch_dump_rows' LANGUAGE C;
COMMENT ON FUNCTION dump_rows IS 'internal: what pg_dump saves, if the caller may read it all';

CREATE FUNCTION restore_row() RETURNS trigger
    AS 'MODULE_PATHNAME', 'etcdwatch_restore_row' LANGUAGE C;
COMMENT ON FUNCTION restore_row IS 'internal: takes a row of a dump to the storage';

SET LOCAL search_path = pg_catalog, pg_temp;

/* In FROM, the function's whole result would first go to a temporary file. */
SELECT pg_extension_config_dump('@extschema@.dump',
    'UNION ALL SELECT (r).relation, (r).fields FROM (SELECT @extschema@.dump_rows()) AS d (r)');

/* The constraint fails a restore that gets past the trigger, whose rows would be lost. */
DO $$
DECLARE
    tbl regclass;
BEGIN
    FOR tbl IN
        SELECT objid FROM pg_depend, pg_extension e, pg_class c
        WHERE extname = 'etcdwatch' AND refobjid = e.oid AND deptype = 'e'
          AND classid = c.tableoid AND objid = c.oid AND relkind = 'r'
    LOOP
        EXECUTE format($sql$
            CREATE TRIGGER restore_row BEFORE INSERT ON %1$s
                FOR EACH ROW EXECUTE FUNCTION @extschema@.restore_row();
            ALTER TABLE %1$s ENABLE ALWAYS TRIGGER restore_row,
                ADD CONSTRAINT triggers_must_be_enabled CHECK (false);
            GRANT SELECT ON %1$s TO PUBLIC;
            COMMENT ON TABLE %1$s IS 'internal: always empty; dumps pass through it'
            $sql$, tbl);
    END LOOP;
END
$$;
SET LOCAL search_path = @extschema@, pg_temp;
