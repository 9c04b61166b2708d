# try_lock never waits; lock waits first come, first served.
#
# The tester cannot see a wait in the queue, so a gate stops each waiter just before
# it sleeps.  Whoever gets the lock signs the table "turns" and unlocks.

setup
{
  SELECT FROM etcdwatch.lease_grant('1 year', 1) a, etcdwatch.lease_grant('1 hour', 2) b, etcdwatch.lease_grant('1 year', 3) c;
  CREATE TABLE turns (token bigint, lease bigint);
  CREATE PROCEDURE take_turn(lease bigint, timeout interval = NULL) LANGUAGE plpgsql AS $$
  DECLARE
    token bigint;
  BEGIN
    CALL etcdwatch.lock('/l', lease, timeout, '', token);
    INSERT INTO turns VALUES (token, lease);
    PERFORM etcdwatch.unlock('/l', lease);
  END $$;
}
teardown
{
  DROP TABLE turns;
  DROP PROCEDURE take_turn;
  SELECT FROM inject.detach('lock-sleep');
  SELECT FROM (SELECT count(etcdwatch.lease_revoke(id)) FROM etcdwatch.leases) AS revoked;
}

session a
step a_begin    { BEGIN; }
step a_try      { SELECT etcdwatch.try_lock('/l', 1) IS NOT NULL AS won; }
step a_proclaim { SELECT FROM etcdwatch.try_lock('/l', 1, 'news'); }
step a_put      { SELECT FROM etcdwatch.put('/l', 'plain', 1); }
step a_unlock   { SELECT etcdwatch.unlock('/l', 1); }
step a_revoke   { SELECT FROM etcdwatch.lease_revoke(1); }
step a_commit   { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_try       { SELECT etcdwatch.try_lock('/l', 2) IS NOT NULL AS won; }
step b_try_other { SELECT etcdwatch.try_lock('/l/other', 2) IS NOT NULL AS won; }
step b_put       { SELECT FROM etcdwatch.put('/l', 'plain', 2); }
step b_queue     { CALL take_turn(2); }
step b_left      { }

session c
step c_queue { CALL take_turn(3); }

session control
step gate     { SELECT FROM inject.attach('lock-sleep', 'lock'), pg_advisory_lock(hashtext('lock-sleep')); }
step open     { SELECT FROM pg_advisory_unlock_all(); }
step cancel_b { SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE application_name = 'isolation/lock_queue/b'; }
step b_holds  { SELECT backend_xid, backend_xmin FROM pg_stat_activity WHERE application_name = 'isolation/lock_queue/b'; }
step revoke_b { SELECT FROM etcdwatch.lease_revoke(2); }
step expire_b
{
  DO $$ BEGIN
    PERFORM inject.advance_clock('2 hours');
    WHILE EXISTS (SELECT FROM etcdwatch.leases WHERE id = 2) LOOP
      PERFORM pg_sleep(0.01);
    END LOOP;
  END $$;
}
step turns    { SELECT lease FROM turns ORDER BY token; }
step holder   { SELECT lease FROM etcdwatch.holder('/l'); }

# try_lock does not wait for a holder that has not committed, and other names are free.
permutation a_begin a_try b_try b_try_other holder a_commit b_try holder
permutation a_begin a_try b_try a_rollback b_try holder

# Nor for a release, a new value or a revoke that has not committed.
permutation a_try a_begin a_unlock b_try a_commit b_try
permutation a_try a_begin a_proclaim b_try a_commit
permutation a_try a_begin a_revoke b_try a_commit b_try

# Nor for a plain put of the name.  A put that waited for a new holder is refused.
permutation a_begin a_put b_try a_commit b_try
permutation a_begin a_try b_put a_commit holder

# Waiters hold no snapshot, and get the lock in the order in which they came.
permutation gate a_try b_queue c_queue(b_queue) b_holds a_unlock open turns
permutation gate a_try c_queue b_queue(c_queue) a_unlock open turns

# try_lock does not jump the queue, even while the lock is free.
permutation gate a_try b_queue a_unlock a_try open turns a_try

# The queue moves when the holder's lease ends, and when a new holder rolls back.
permutation gate a_try b_queue a_revoke open turns
permutation gate a_begin a_try b_queue a_rollback open turns

# A waiter whose lease ends gets WL003, and the next one gets the lock.
permutation gate a_try b_queue c_queue(b_queue) expire_b a_unlock open turns
permutation gate a_try b_queue c_queue(b_queue) revoke_b a_unlock open turns

# It does not have to reach the front to learn that.
permutation gate a_try b_queue revoke_b open holder

# A cancelled waiter leaves the queue.
permutation gate a_try b_queue c_queue cancel_b b_left a_unlock open turns
