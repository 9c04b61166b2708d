# Revision order is commit order, and readers never see past a commit in flight.
#
# A gate holds the next transaction that reaches an injection point until the
# step "open".

setup
{
  CREATE TABLE t (k text PRIMARY KEY);
  SELECT FROM etcdwatch.track('t', '/t/');
}
setup { CREATE TABLE start AS SELECT etcdwatch.revision(); }
teardown
{
  DROP TABLE t, start;
  SELECT FROM etcdwatch.delete_prefix('/k/');
}

session a
step a_begin    { BEGIN; }
step a_put      { SELECT FROM etcdwatch.put('/k/a', 'a'); }
step a_put_same { SELECT FROM etcdwatch.put('/k/same', 'a'); }
step a_insert   { INSERT INTO t VALUES ('a'); }
step a_commit   { COMMIT; }

session b
step b_put      { SELECT FROM etcdwatch.put('/k/b', 'b'); }
step b_put_same { SELECT FROM etcdwatch.put('/k/same', 'b'); }

session reader
step events
{
  SELECT dense_rank() OVER (ORDER BY revision) AS nth, type, key, value, prev_value, version
  FROM etcdwatch.watch('', (TABLE start), with_prev => true) WHERE type <> 'progress';
}
step load       { SELECT key FROM etcdwatch.range(); }
step get_b      { SELECT value FROM etcdwatch.get('/k/b'); }
step resume     { UPDATE start SET revision = etcdwatch.revision(); }
step poll       { SELECT type, key, more FROM etcdwatch.watch('/k/b', (TABLE start), '1 hour'); }

session gate
step gate_resolved { SELECT FROM inject.attach('commit-resolved', 'lock', times => 1), pg_advisory_lock(hashtext('commit-resolved')); }
step gate_numbered { SELECT FROM inject.attach('commit-numbered', 'lock', times => 1), pg_advisory_lock(hashtext('commit-numbered')); }
step gate_visible  { SELECT FROM inject.attach('commit-visible', 'lock', times => 1), pg_advisory_lock(hashtext('commit-visible')); }
step gate_watch    { SELECT FROM inject.attach('watch-sleep', 'lock', times => 1), pg_advisory_lock(hashtext('watch-sleep')); }
step fail_numbered { SELECT FROM inject.attach('commit-numbered', 'error', times => 1); }
step watchers      { SELECT prefix, after_revision = (TABLE start) AS at_start, s.watchers FROM etcdwatch.watchers, etcdwatch.status s; }
step open          { SELECT FROM pg_advisory_unlock_all(); }
step open_once_reader_waits
{
  DO $$ BEGIN
    WHILE NOT EXISTS (SELECT FROM pg_stat_activity WHERE application_name LIKE '%/reader'
                      AND (wait_event_type = 'Extension' OR state = 'idle')) LOOP
      PERFORM pg_sleep(0.01), pg_stat_clear_snapshot();
    END LOOP;
    PERFORM pg_advisory_unlock_all();
  END $$;
}

# An open transaction delays nobody, and a reader that has moved on still gets its events.
permutation a_begin a_put a_insert b_put events resume a_commit events

# Nor does a commit delay anybody before it has a revision.
permutation gate_resolved a_put b_put events open events

# A commit in flight that nobody has overtaken is invisible, and readers do not wait for it.
permutation gate_numbered a_put events load open events

# A later writer does not wait for it.  Readers of that writer's key do, since they
# may neither skip the earlier commit nor miss the later one.
permutation gate_numbered a_put b_put get_b(*, a_put) open_once_reader_waits
permutation gate_numbered a_put b_put events(*, a_put) open_once_reader_waits
permutation gate_numbered a_put b_put load(*, a_put) open_once_reader_waits

# A watch gives up on a stalled commit after five seconds, and says that there is more.
permutation gate_numbered a_put b_put poll open poll

# A commit that fails after taking its revision leaves no event and blocks no later one.
permutation fail_numbered a_put b_put events load

# Writers of one key take turns, and the second event follows from the first.
permutation a_begin a_put_same b_put_same a_commit events

# A writer that is already visible comes before a later one that publishes first.
permutation gate_visible a_put b_put open events

# A change that comes just as a watch goes to sleep is not missed.
permutation gate_watch poll watchers a_put b_put open watchers
