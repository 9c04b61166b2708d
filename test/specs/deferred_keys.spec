# Under a deferred primary key, two transactions can hold rows with one key, and
# neither waits for the other until it commits.

setup
{
  CREATE TABLE t (k int PRIMARY KEY INITIALLY DEFERRED, v text);
  INSERT INTO t VALUES (1, 'old');
  SELECT FROM etcdwatch.track('t', '/t/', ARRAY['v']);
}
teardown { DROP TABLE t; }

session a
setup { BEGIN; }
step a_insert_1 { INSERT INTO t VALUES (1, 'a'); }
step a_insert_2 { INSERT INTO t VALUES (2, 'a'); }
step a_withdraw { DELETE FROM t WHERE v = 'a'; }
step a_commit   { COMMIT; }

session b
step b_begin    { BEGIN; }
step b_insert_2 { INSERT INTO t VALUES (2, 'b'); }
step b_update_1 { UPDATE t SET v = 'b' WHERE v = 'old'; }
step b_delete_1 { DELETE FROM t WHERE v = 'old'; }
step b_commit   { COMMIT; }

session control
step gate_resolved { SELECT FROM inject.attach('commit-resolved', 'lock', times => 1), pg_advisory_lock(hashtext('commit-resolved')); }
step open          { SELECT FROM pg_advisory_unlock_all(); }
step keys          { SELECT key, value, version FROM etcdwatch.range() UNION ALL SELECT key, problem, NULL FROM etcdwatch.verify(); }

# A duplicate that is withdrawn leaves the other transaction's work alone.
permutation a_insert_1 a_withdraw b_update_1 a_commit keys
permutation a_insert_1 a_withdraw b_delete_1 a_commit keys
permutation a_insert_1 a_withdraw gate_resolved a_commit b_update_1 open keys
permutation a_insert_1 a_withdraw gate_resolved a_commit b_delete_1 open keys
permutation a_insert_2 a_withdraw b_insert_2 a_commit keys

# A duplicate that stays takes the key once the old row is gone.
permutation a_insert_1 b_delete_1 a_commit keys
permutation a_insert_1 b_begin b_delete_1 a_commit b_commit keys
permutation a_insert_1 b_update_1 a_commit keys
