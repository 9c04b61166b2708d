# Once a new holder has its token, every transaction fenced by an older one is
# visible or will fail.

setup
{
  SELECT FROM etcdwatch.lease_grant('1 hour', 1) old, etcdwatch.lease_grant('1 year', 2) new;
  CREATE TABLE token AS SELECT etcdwatch.try_lock('/l', 1);
  CREATE TABLE data AS SELECT 'nobody' AS writer;
}
teardown
{
  DROP TABLE token, data;
  SELECT FROM (SELECT count(etcdwatch.lease_revoke(id)) FROM etcdwatch.leases) AS revoked;
}

session old
step begin      { BEGIN; }
step snapshot   { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM data; }
step write      { UPDATE data SET writer = 'old' WHERE etcdwatch.fence('/l', (TABLE token)); }
step fence_only { SAVEPOINT s; SELECT etcdwatch.fence('/l', (TABLE token)); RELEASE s; }
step own_unlock { SELECT etcdwatch.unlock('/l', 1); }
step commit     { COMMIT; }

session new
step unlock   { SELECT etcdwatch.unlock('/l', 1); }
step revoke   { SELECT FROM etcdwatch.lease_revoke(1); }
step take     { SELECT etcdwatch.try_lock('/l', 2) > (TABLE token) AS higher; }
step retake   { SELECT etcdwatch.try_lock('/l', 1) > (TABLE token) AS higher; }
step proclaim { SELECT FROM etcdwatch.try_lock('/l', 1, 'news'); }
step open_xact { BEGIN; }
step end_xact { COMMIT; }
step undo     { ROLLBACK; }
step read     { TABLE data; }

session control
step gate_resolved { SELECT FROM inject.attach('commit-resolved', 'lock', times => 1), pg_advisory_lock(hashtext('commit-resolved')); }
step gate_guarded  { SELECT FROM inject.attach('commit-guarded', 'lock', times => 1), pg_advisory_lock(hashtext('commit-guarded')); }
step open          { SELECT FROM pg_advisory_unlock_all(); }
step deadline      { SELECT FROM inject.advance_clock('2 hours'); }
step expired
{
  DO $$ BEGIN
    PERFORM inject.advance_clock('1 hour');
    WHILE EXISTS (SELECT etcdwatch.holder('/l')) LOOP
      PERFORM pg_sleep(0.01);
    END LOOP;
  END $$;
}

# An open fenced transaction delays no hand-over, and then fails.
permutation begin write unlock take commit read
permutation begin write revoke take commit read
permutation begin write deadline expired take commit read
permutation gate_resolved write unlock take open read

# It fails too if the lock is merely free, or the same lease holds it anew.
permutation begin write unlock commit read
permutation begin write unlock retake commit read

# An old snapshot does not hide the hand-over, at the fence or at commit.
permutation snapshot unlock take write commit read
permutation snapshot write unlock take commit read

# A fence binds from a released savepoint, and in a transaction that wrote nothing.
permutation begin fence_only unlock commit

# A commit that has passed its check is visible before the lock can pass on.
permutation gate_guarded write unlock open take read
permutation gate_guarded write revoke open take read
permutation gate_guarded write deadline take open expired take read

# A commit that meets an open release waits for its outcome.
permutation begin write open_xact unlock commit end_xact read
permutation begin write open_xact unlock commit undo read

# A new value is no hand-over.
permutation begin write proclaim commit read

# The lock must be held at commit, so the holder releases it in a later transaction.
permutation begin write own_unlock commit read
permutation write own_unlock take read
