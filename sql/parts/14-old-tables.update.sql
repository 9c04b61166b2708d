/* The tables of 1.0 hand their files to the storage, and stay for its dumps to name. */

CREATE PROCEDURE hand_over_files()
    AS 'MODULE_PATHNAME', 'etcdwatch_hand_over_files' LANGUAGE C;
CALL @extschema@.hand_over_files();
DROP PROCEDURE hand_over_files;

ALTER TABLE commits DROP CONSTRAINT commits_ticket_key;
ALTER TABLE tracked_tables DROP CONSTRAINT tracked_tables_tbl_key;
ALTER TABLE history ALTER key SET STORAGE EXTENDED, ALTER value SET STORAGE EXTENDED,
    ALTER value SET COMPRESSION default;
ALTER INDEX history_pkey RESET (deduplicate_items);

SET LOCAL search_path = pg_catalog, pg_temp;
DO $$
DECLARE
    tbl regclass;
    name name;
    option text;
    index regclass;
BEGIN
    FOR tbl, name IN
        SELECT pg_class.oid, relname FROM pg_trigger JOIN pg_class ON pg_class.oid = tgrelid
        WHERE tgfoid = '@extschema@.notice_restore()'::regprocedure
    LOOP
        /* These are samples of keys and values, and anyone may now read the table. */
        DELETE FROM pg_statistic WHERE starelid = tbl;

        FOR option IN SELECT unnest(reloptions) FROM pg_class WHERE oid = tbl LOOP
            EXECUTE format('ALTER TABLE @extschema@.%I SET (%s)', 'stored_' || name, option);
            EXECUTE format('ALTER TABLE %s RESET (%s)', tbl, split_part(option, '=', 1));
        END LOOP;
        FOR index IN SELECT indexrelid FROM pg_index WHERE indrelid = tbl AND NOT indisprimary LOOP
            EXECUTE format('DROP INDEX %s', index);
        END LOOP;

        /* Only leaving the extension takes a table off its list of those to dump. */
        EXECUTE format($sql$
            DROP TRIGGER notice_restore ON %1$s;
            DROP TRIGGER filter_row ON %1$s;
            ALTER TABLE %1$s DISABLE ROW LEVEL SECURITY;
            ALTER EXTENSION etcdwatch DROP TABLE %1$s;
            ALTER EXTENSION etcdwatch ADD TABLE %1$s
            $sql$, tbl);
    END LOOP;
END
$$;
SET LOCAL search_path = @extschema@, pg_temp;

DROP FUNCTION notice_restore(), filter_row();
