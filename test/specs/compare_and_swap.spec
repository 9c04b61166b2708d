# for_update, put_if and delete_if on keys that are present and on keys that are not.

setup { SELECT FROM etcdwatch.put('/present', '0'); }
setup { CREATE TABLE seen AS SELECT mod_revision FROM etcdwatch.get('/present'); }
teardown
{
  DROP TABLE seen;
  SELECT FROM etcdwatch.delete_prefix('/');
}

session a
setup { BEGIN; }
step a_lock_present { SELECT value FROM etcdwatch.get('/present', for_update => true); }
step a_lock_absent  { SELECT value FROM etcdwatch.get('/absent', for_update => true); }
step a_put_present  { SELECT FROM etcdwatch.put('/present', 'a'); }
step a_put_absent   { SELECT FROM etcdwatch.put('/absent', 'a'); }
step a_swap         { SELECT etcdwatch.put_if('/present', 'a', (TABLE seen)); }
step a_create       { SELECT etcdwatch.put_if('/absent', 'a', 0); }
step a_delete       { SELECT etcdwatch.delete('/present'); }
step a_savepoint    { SAVEPOINT s; }
step a_undo         { ROLLBACK TO s; }
step a_commit       { COMMIT; }
step a_rollback     { ROLLBACK; }

session b
step b_lock_present  { SELECT value, version FROM etcdwatch.get('/present', for_update => true); }
step b_lock_absent   { SELECT value, version FROM etcdwatch.get('/absent', for_update => true); }
step b_put_present   { SELECT FROM etcdwatch.put('/present', 'b'); }
step b_put_absent    { SELECT FROM etcdwatch.put('/absent', 'b'); }
step b_swap          { SELECT etcdwatch.put_if('/present', 'b', (TABLE seen)); }
step b_create        { SELECT etcdwatch.put_if('/absent', 'b', 0); }
step b_recreate      { SELECT etcdwatch.put_if('/present', 'b', 0); }
step b_delete        { SELECT etcdwatch.delete('/present'); }
step b_delete_if     { SELECT etcdwatch.delete_if('/present', (TABLE seen)); }
step b_delete_prefix { SELECT etcdwatch.delete_prefix('/'); }
step keys            { SELECT key, value, version FROM etcdwatch.range(); }

# for_update holds off writers and other lockers, but no reader.  The waiter sees the new value.
permutation a_lock_present keys b_put_present a_commit keys
permutation a_lock_present b_lock_present a_put_present a_commit
permutation a_lock_present b_lock_present a_delete a_commit

# The same holds for a key that does not exist, and other keys stay free.
permutation a_lock_absent b_put_present b_put_absent a_commit keys
permutation a_lock_absent b_lock_absent a_put_absent a_commit
permutation a_lock_absent b_lock_absent a_commit keys
permutation a_lock_absent b_create a_put_absent a_commit keys

# A savepoint that rolls back gives up its lock.
permutation a_savepoint a_lock_absent b_create a_undo a_commit

# Of two swaps from one mod_revision, exactly one succeeds.
permutation a_swap b_swap a_commit keys
permutation a_swap b_swap a_rollback keys
permutation a_swap b_delete_if a_commit keys

# So it is with two that create a key.
permutation a_create b_create a_commit keys
permutation a_create b_create a_rollback keys

# A compare that waited for a delete finds the key absent.
permutation a_delete b_swap a_commit keys
permutation a_delete b_recreate a_commit keys

# A key that was deleted and put again is not the one that the comparer saw.
permutation a_delete a_put_present b_swap a_commit keys

# Plain writes never fail on a race: two first puts, a put after a delete, two deletes.
permutation a_put_absent b_put_absent a_commit keys
permutation a_delete b_put_present a_commit keys
permutation a_delete b_delete a_commit

# A delete that waited removes the key as it then is.
permutation a_put_present b_delete_prefix a_commit keys
permutation a_delete a_put_present b_delete a_commit keys
