-- A stand-in for a server that breaks its promises: it replays old batches, and its
-- revision can go back.  Each call takes the next line of its script.
CREATE SCHEMA etcdwatch;

CREATE SEQUENCE etcdwatch.call;
CREATE TABLE etcdwatch.script (
	call int, revision bigint, key text, value text, position serial);

CREATE SEQUENCE etcdwatch.load;
CREATE TABLE etcdwatch.revisions (load serial, revision bigint);

CREATE FUNCTION etcdwatch.revision() RETURNS bigint LANGUAGE sql AS $$
	SELECT revision FROM etcdwatch.revisions WHERE load = (SELECT nextval('etcdwatch.load'))
$$;

CREATE FUNCTION etcdwatch.range(
	prefix text, from_key text, to_key text, at_revision bigint, after_key text,
	max_rows bigint, keys_only boolean, max_bytes bigint)
RETURNS TABLE (key text, value text, create_revision bigint, mod_revision bigint,
	version bigint, lease bigint)
LANGUAGE plpgsql AS 'BEGIN END';

-- The last row of a call is its progress row.  A NULL revision raises WL001.
CREATE FUNCTION etcdwatch.watch(
	prefix text, from_key text, to_key text, exact boolean, with_prev boolean,
	after_revision bigint, after_key text, timeout interval, max_events bigint,
	split boolean, max_bytes bigint)
RETURNS TABLE (revision bigint, key text, value text, prev_value text,
	create_revision bigint, version bigint, lease bigint, more boolean)
LANGUAGE plpgsql AS $$
DECLARE
	this_call int := nextval('etcdwatch.call');
BEGIN
	more := EXISTS (SELECT FROM etcdwatch.script WHERE call > this_call);
	FOR revision, key, value IN
		SELECT s.revision, s.key, s.value FROM etcdwatch.script s
		WHERE call = this_call ORDER BY position
	LOOP
		IF revision IS NULL THEN
			RAISE SQLSTATE 'WL001';
		END IF;
		RETURN NEXT;
	END LOOP;
END
$$;
