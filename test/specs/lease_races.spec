# Renewing and attaching against revoke and expiry.  Each permutation starts with
# lease 1, which holds /held and the row /t/1, and ends with no key outliving it.

setup
{
  CREATE TABLE t (k int PRIMARY KEY, lease bigint);
  SELECT FROM etcdwatch.track('t', '/t/', lease_column => 'lease');
  SELECT FROM etcdwatch.put('/held', '', etcdwatch.lease_grant('1 minute', 1));
  INSERT INTO t VALUES (1, 1);

  CREATE PROCEDURE await(condition text) LANGUAGE plpgsql AS $$
  DECLARE
    holds boolean = false;
  BEGIN
    WHILE NOT holds LOOP
      EXECUTE 'SELECT pg_sleep(0.01) IS NOT NULL AND ' || condition INTO holds;
    END LOOP;
  END $$;
}
teardown
{
  DROP TABLE t;
  DROP PROCEDURE await;
  SELECT FROM etcdwatch.delete_prefix('/');
  SELECT FROM (SELECT count(etcdwatch.lease_revoke(id)) FROM etcdwatch.leases) AS revoked;
}

session a
step a_begin      { BEGIN; }
step a_grant      { SELECT FROM etcdwatch.lease_grant('1 minute', 2); }
step a_grant_put  { SELECT FROM etcdwatch.put('/new', '', etcdwatch.lease_grant('1 minute', 2)); }
step a_attach     { SELECT FROM etcdwatch.put('/new', '', 1); }
step a_attach_row { INSERT INTO t VALUES (2, 1); }
step a_detach     { SELECT FROM etcdwatch.put('/held', ''); }
step a_detach_row { UPDATE t SET lease = NULL; }
step a_lock_keys  { SELECT FROM t, etcdwatch.get('/held', for_update => true) FOR UPDATE OF t; }
step a_lock_row   { SELECT FROM t FOR UPDATE; }
step a_revoke     { SELECT FROM etcdwatch.lease_revoke(1); }
step a_commit     { COMMIT; }
step a_rollback   { ROLLBACK; }

session b
step b_begin      { BEGIN; }
step b_renew      { SELECT etcdwatch.lease_renew(1); }
step b_renew_new  { SELECT etcdwatch.lease_renew(2); }
step b_grant      { SELECT FROM etcdwatch.lease_grant('1 minute', 2); }
step b_revoke     { SELECT FROM etcdwatch.lease_revoke(1); }
step b_commit     { COMMIT; }

session control
step gate_resolved { SELECT FROM inject.attach('commit-resolved', 'lock', times => 1), pg_advisory_lock(hashtext('commit-resolved')); }
step gate_guarded  { SELECT FROM inject.attach('commit-guarded', 'lock', times => 1), pg_advisory_lock(hashtext('commit-guarded')); }
step gate_numbered { SELECT FROM inject.attach('commit-numbered', 'lock', times => 1), pg_advisory_lock(hashtext('commit-numbered')); }
step gate_visible  { SELECT FROM inject.attach('commit-visible', 'lock', times => 1), pg_advisory_lock(hashtext('commit-visible')); }
step gate_revoke   { SELECT FROM inject.attach('revoke-claimed', 'lock', times => 1), pg_advisory_lock(hashtext('revoke-claimed')); }
step open          { SELECT FROM pg_advisory_unlock_all(); }
step hold_expiry   { SELECT FROM inject.attach('expiry-claimed', 'wait'); }
step expiry_held   { CALL await($$EXISTS (SELECT inject.waiting('expiry-claimed'))$$); }
step free_expiry   { SELECT FROM inject.detach('expiry-claimed'); }
step pass_31s      { SELECT FROM inject.advance_clock('31 s'); }
step pass_61s      { SELECT FROM inject.advance_clock('61 s'); }
step expired       { CALL await('NOT EXISTS (SELECT FROM etcdwatch.leases WHERE id = 1)'); }
step stuck         { CALL await($$EXISTS (SELECT FROM etcdwatch.leases WHERE last_error IS NOT NULL) AND NOT EXISTS (SELECT etcdwatch.get('/held'))$$); }
step keys          { SELECT key, lease FROM etcdwatch.range(); }

# Never missed: a grant is found from the moment that it is visible, and not before.
permutation a_begin a_grant b_renew_new a_commit b_renew_new
permutation a_begin a_grant a_rollback b_renew_new
permutation gate_visible a_grant_put b_renew_new open

# Of two grants of one id, one fails, without harm to the other.
permutation a_begin a_grant b_grant a_commit b_renew_new
permutation a_begin a_grant b_grant a_rollback b_renew_new

# Renewal waits for nothing: not for its keys' locks, nor for a commit that attaches to it.
permutation a_begin a_lock_keys b_renew a_commit
permutation gate_numbered a_attach b_renew open keys

# Never early: a renewal carries the lease past its old deadline, though it has not committed.
permutation pass_31s b_begin b_renew pass_31s a_attach keys b_commit

# Never revived: past the deadline renewal fails, although the keys are still there.
permutation hold_expiry pass_61s expiry_held keys b_renew a_attach free_expiry expired keys

# A renewal neither waits for a revoke nor saves the lease from it.
permutation gate_revoke a_revoke b_renew open b_renew keys
permutation a_begin a_revoke b_renew a_rollback b_renew keys

# It fails as soon as the revoke is visible.
permutation gate_visible a_revoke b_renew open

# Of two revokes, the second waits and finds no lease.
permutation a_begin a_revoke b_revoke a_commit

# A revoke does not wait for an open transaction that attached a key or a row: that one fails.
permutation a_begin a_attach b_revoke a_commit keys
permutation a_begin a_attach_row b_revoke a_commit keys
permutation gate_resolved a_attach b_revoke open keys

# It waits for a commit that has checked the lease, and takes the new key along.
permutation gate_guarded a_attach b_revoke open keys
permutation gate_guarded a_attach_row b_revoke open keys

# An attach that commits during a revoke waits for its outcome.
permutation a_begin a_attach b_begin b_revoke a_commit b_commit keys

# A key or row that leaves the lease while the revoke waits for it survives.
permutation a_begin a_detach b_revoke a_commit keys
permutation a_begin a_detach_row b_revoke a_commit keys

# The same races, against expiry.
permutation a_begin a_attach pass_61s expired a_commit keys
permutation a_begin a_attach_row pass_61s expired a_commit keys
permutation gate_guarded a_attach pass_61s b_renew open pass_61s expired keys
permutation a_begin a_detach pass_61s b_renew a_commit pass_61s expired keys

# A row that an open transaction holds is retried, and does not keep the put key.
permutation a_begin a_lock_row pass_61s stuck keys a_commit pass_61s expired keys

# A lease that runs out during a revoke expires though the revoke rolls back.
permutation a_begin a_revoke pass_61s a_rollback b_renew pass_61s expired keys
