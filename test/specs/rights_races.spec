# A watch that is asleep while its role's rights change gets nothing that it may no longer read.

setup
{
  CREATE ROLE regress_races_reader;
  CREATE ROLE regress_races_stranger;
  CREATE TABLE t (k int PRIMARY KEY, secret text);
  INSERT INTO t VALUES (1, 'hidden');
  SELECT FROM etcdwatch.track('t', '/t/', ARRAY['k']), etcdwatch.grant_prefix('regress_races_reader', '/k/', 'read');
  GRANT SELECT (k) ON t TO regress_races_reader;

  CREATE FUNCTION poll(prefix text) RETURNS SETOF text LANGUAGE plpgsql SET role = regress_races_reader AS $$
  BEGIN
    RETURN QUERY SELECT value FROM etcdwatch.watch(prefix, etcdwatch.revision(), '1 hour') WHERE type = 'put';
  EXCEPTION WHEN insufficient_privilege THEN
    RETURN NEXT 'refused';
  WHEN SQLSTATE 'WL001' THEN
    RETURN NEXT 'load again';
  END $$;
}
teardown
{
  DROP TABLE t;
  DROP FUNCTION poll;
  SELECT FROM etcdwatch.delete_prefix('/k/'), etcdwatch.revoke_prefix('regress_races_reader', '/k/');
  DROP ROLE regress_races_reader, regress_races_stranger;
}

session reader
step poll_table { SELECT poll('/t/'); }
step poll_keys  { SELECT poll('/k/'); }

session admin
setup { SELECT FROM inject.attach('watch-sleep', 'lock', times => 1), pg_advisory_lock(hashtext('watch-sleep')); }
step insert        { INSERT INTO t VALUES (2, 'hidden'); }
step put           { SELECT FROM etcdwatch.put('/k/1', 'value'); }
step revoke_select { REVOKE SELECT (k) ON t FROM regress_races_reader; }
step secure        { ALTER TABLE t ENABLE ROW LEVEL SECURITY; }
step widen         { SELECT FROM etcdwatch.track('t', columns => ARRAY['k', 'secret']); }
step narrow        { SELECT FROM etcdwatch.track('t', columns => ARRAY['k']); }
step revoke_prefix { SELECT FROM etcdwatch.revoke_prefix('regress_races_reader', '/k/'); }
step track_below   { SELECT FROM etcdwatch.track('t', '/k/t/', ARRAY['secret']); }
step watchers_as_monitor  { SET ROLE pg_monitor; SELECT prefix FROM etcdwatch.watchers; RESET ROLE; }
step watchers_as_stranger { SET ROLE regress_races_stranger; SELECT prefix FROM etcdwatch.watchers; RESET ROLE; }
step wake          { SELECT FROM pg_advisory_unlock_all(); }

# With no change of rights, the event arrives.
permutation poll_table insert wake
permutation poll_keys put wake

# What a role watches is hidden from strangers.
permutation poll_keys watchers_as_monitor watchers_as_stranger put wake

# A right is taken away.
permutation poll_table revoke_select insert wake
permutation poll_table secure insert wake
permutation poll_keys revoke_prefix put wake

# The keys come to hold more than the right covers, if only for a while.
permutation poll_table widen wake
permutation poll_table widen narrow wake
permutation poll_keys track_below wake
