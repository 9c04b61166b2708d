# A revoke that has to wait for a writer neither deadlocks with it nor misses
# what it leaves behind.  Lease 1 holds the row /t/1; table u is not tracked.

setup
{
  CREATE TABLE t (k int PRIMARY KEY, lease bigint, v int);
  CREATE TABLE u (LIKE t INCLUDING ALL);
  SELECT FROM etcdwatch.track('t', '/t/', lease_column => 'lease');
  SELECT FROM etcdwatch.lease_grant('1 hour', 1);
  INSERT INTO t VALUES (1, 1);
  INSERT INTO u VALUES (1, 1);
}
teardown
{
  DROP TABLE t, u;
  SELECT FROM (SELECT count(etcdwatch.lease_revoke(id)) FROM etcdwatch.leases) AS revoked;
}

session writer
setup         { BEGIN; }
step swap     { SELECT FROM etcdwatch.untrack('t'); SELECT FROM etcdwatch.track('u', '/t/', lease_column => 'lease'); }
step update   { UPDATE t SET v = 1; }
step add      { INSERT INTO t VALUES (2, 1); }
step replace  { DELETE FROM t; INSERT INTO t VALUES (1, 1); }
step pass_40m { SELECT FROM inject.advance_clock('40 min'); }
step renew    { SELECT FROM etcdwatch.lease_renew(1), etcdwatch.put('/new', '', 1); }
step commit   { COMMIT; }

session revoker
step revoke   { SELECT FROM etcdwatch.lease_revoke(1); }

session control
step gate     { SELECT FROM inject.attach('commit-guarded', 'lock', times => 1), pg_advisory_lock(hashtext('commit-guarded')); }
step open     { SELECT FROM pg_advisory_unlock_all(); }
step remains
{
  SELECT (SELECT count(*) FROM etcdwatch.leases) AS leases, (SELECT count(*) FROM etcdwatch.range()) AS keys,
         (SELECT count(*) FROM t) AS t, (SELECT count(*) FROM u) AS u;
}

# The prefix moves to another table: the row of that table goes.
permutation swap revoke commit remains

# The writer holds one row of the lease, and attaches another.
permutation update add revoke commit remains

# The row is replaced by one that the waiting delete cannot see.
permutation replace revoke commit remains

# The writer both attaches to the lease and stores its renewal.
permutation gate pass_40m renew commit revoke open remains
