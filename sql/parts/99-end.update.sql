DROP PROCEDURE append_arguments, append_columns;
RESET etcdwatch_update.old_objects;

/* A dump of the schema alone now keeps the tracking, in the triggers' arguments. */
CREATE PROCEDURE write_arguments()
    AS 'MODULE_PATHNAME', 'etcdwatch_write_arguments' LANGUAGE C;
CALL @extschema@.write_arguments();
DROP PROCEDURE write_arguments();
