/* Subscriptions */

CREATE OR REPLACE FUNCTION subscribe(channel text, prefix text = NULL, prefixes text[] = NULL)
    RETURNS void
    AS 'MODULE_PATHNAME', 'etcdwatch_subscribe' LANGUAGE C;
COMMENT ON FUNCTION subscribe IS 'notify a channel whenever a key with one of some prefixes changes';

CREATE OR REPLACE FUNCTION unsubscribe(channel text) RETURNS void
    AS 'MODULE_PATHNAME', 'etcdwatch_unsubscribe' LANGUAGE C;
COMMENT ON FUNCTION unsubscribe IS 'end a subscription';

CREATE OR REPLACE VIEW subscriptions WITH (security_barrier) AS
    SELECT channel, listed.prefix, owner::oid::regrole
    FROM stored_channels, unnest(array_prepend(stored_channels.prefix, more_prefixes)) listed (prefix)
    WHERE pg_has_role(owner, 'USAGE');
COMMENT ON VIEW subscriptions IS 'the subscriptions of the current role''s roles';
