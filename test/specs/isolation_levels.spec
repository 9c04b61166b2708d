# REPEATABLE READ and SERIALIZABLE.

setup
{
  CREATE TABLE t (k int PRIMARY KEY, v text);
  INSERT INTO t VALUES (1, 'old'), (2, 'old');
  SELECT FROM etcdwatch.track('t', '/t/', ARRAY['v']), etcdwatch.put('/k', 'old');
}
setup { CREATE TABLE start AS SELECT etcdwatch.revision(); }
teardown
{
  DROP TABLE t, start;
  SELECT FROM (SELECT count(etcdwatch.lease_revoke(id)) FROM etcdwatch.leases) AS revoked;
  SELECT FROM etcdwatch.delete_prefix('/');
}

session a
step a_repeatable   { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM start; }
step a_serializable { BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT FROM start; }
step a_copy         { SELECT * FROM t ORDER BY k; }
step a_at_revision  { SELECT key, value::jsonb FROM etcdwatch.range('/t/', etcdwatch.revision()); }
step a_watch_on     { SELECT type, key FROM etcdwatch.watch('', etcdwatch.revision()); }
step a_range        { SELECT key, value::jsonb FROM etcdwatch.range('/t/'); }
step a_get          { SELECT value FROM etcdwatch.get('/k'); }
step a_get_start
{
  DO $$ BEGIN
    PERFORM etcdwatch.get('/k', (TABLE start));
  EXCEPTION WHEN SQLSTATE 'WL001' THEN
    RAISE 'refused with WL001';
  END $$;
}
step a_holder       { SELECT value FROM etcdwatch.holder('/lock'); }
step a_renew        { SELECT etcdwatch.lease_renew(1); }
step a_attach       { SELECT FROM etcdwatch.put('/leased', '', 1); }
step a_revoke       { SELECT FROM etcdwatch.lease_revoke(1); }
step a_update       { UPDATE t SET v = 'a' WHERE k = 1; }
step a_insert       { INSERT INTO t VALUES (2, 'old'); }
step a_put          { SELECT FROM etcdwatch.put('/k', 'a'); }
step a_put_other    { SELECT FROM etcdwatch.put('/a', 'a'); }
step a_swap         { SELECT etcdwatch.put_if('/k', 'a', (TABLE start)); }
step a_commit       { COMMIT; }

session b
step b_serializable { BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT FROM start; }
step b_copy         { SELECT * FROM t ORDER BY k; }
step b_update       { UPDATE t SET v = 'b' WHERE k = 2; }
step b_delete       { DELETE FROM t WHERE k = 2; }
step b_put          { SELECT FROM etcdwatch.put('/k', 'b'); }
step b_grant        { SELECT FROM etcdwatch.lease_grant('1 hour', 1); }
step b_lock         { SELECT FROM etcdwatch.try_lock('/lock', 1, 'b'); }
step b_compact      { SELECT FROM etcdwatch.compact(etcdwatch.revision()); }
step b_commit       { COMMIT; }
step events
{
  SELECT dense_rank() OVER (ORDER BY revision) AS nth, type, key, version
  FROM etcdwatch.watch('', (TABLE start)) WHERE type <> 'progress';
}

# revision() belongs to the snapshot, so a plain copy and a watch from there miss nothing.
permutation a_repeatable b_update a_copy a_at_revision a_watch_on a_commit
permutation a_serializable b_update a_copy a_at_revision a_watch_on a_commit

# The other reads are current, and leases granted since are found.
permutation a_repeatable b_update b_put b_grant b_lock a_range a_get a_holder a_renew a_attach a_commit

# An old snapshot does not bring compacted history back.
permutation a_repeatable b_put b_compact a_get_start a_commit

# A write follows from the newest version, not from the one in its snapshot.
permutation a_repeatable b_put a_put a_commit events
permutation a_repeatable b_put a_swap a_commit events
permutation a_repeatable b_delete a_insert a_commit events

# A revoke takes along keys that were attached after its snapshot.
permutation b_grant a_repeatable b_lock a_revoke a_commit events

# Writers of different rows and keys do not conflict through etcdwatch's own tables.
permutation a_serializable b_serializable a_update b_update a_put_other b_put a_commit b_commit events

# A transaction that fails to serialize leaves no event.
permutation a_serializable b_serializable a_copy b_copy a_update b_update a_commit b_commit events
