DROP PROCEDURE append_arguments, append_columns;
RESET etcdwatch_update.old_objects;
