/* Until we commit, the schema's former owner can still add to it. */
CALL @extschema@.refuse_strangers();
DROP PROCEDURE refuse_strangers();
