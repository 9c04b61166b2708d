# Ranges have no phantoms, and a batch of several waits for no open transaction.

setup
{
  CREATE TABLE t (k text PRIMARY KEY);
  SELECT FROM etcdwatch.track('t', '/t/');
  SELECT FROM etcdwatch.put('/p/1', 'old');
  CREATE ROLE regress_phantoms;
  SELECT FROM etcdwatch.grant_prefix('regress_phantoms', '/p/', 'read') p, etcdwatch.grant_prefix('regress_phantoms', '/q/', 'write') q;

  -- A spec cannot hold braces, so requests have parentheses.
  CREATE PROCEDURE send(requests text, INOUT answers text = NULL) LANGUAGE plpgsql AS $$
  DECLARE
    results jsonb;
  BEGIN
    CALL etcdwatch.batch(translate(requests, '()', chr(123) || chr(125))::jsonb, results);
    answers := regexp_replace(results::text, '(, )?"(\w+_)?revision": \d+(, )?', ' ', 'g');
  END $$;
}
setup { CREATE TABLE start AS SELECT etcdwatch.revision(); }
teardown
{
  DROP TABLE t, start;
  DROP PROCEDURE send;
  SELECT FROM etcdwatch.revoke_prefix('regress_phantoms', '/p/') p, etcdwatch.revoke_prefix('regress_phantoms', '/q/') q;
  DROP ROLE regress_phantoms;
  SELECT FROM etcdwatch.delete_prefix('/p/') p, etcdwatch.delete_prefix('/q/') q;
}

session a
step a_begin     { BEGIN; }
step a_clear     { SELECT etcdwatch.delete_prefix('/p/'); }
step a_clear_all { SELECT etcdwatch.delete_prefix('/q/') q, etcdwatch.delete_prefix('/p/3') p3, etcdwatch.delete_prefix('/p/1') p1; }
step a_put       { SELECT FROM etcdwatch.put('/p/2', 'a'); }
step a_savepoint { SAVEPOINT s; }
step a_rollback  { ROLLBACK TO s; }
step a_commit    { COMMIT; }
step a_delete    { CALL send('[("delete": "/p/", "prefix": true, "prev_kv": true)]'); }
step a_several   { CALL send('[("delete": "/p/", "prefix": true), ("put": "/q/a", "value": "a")]'); }
step a_two_puts  { CALL send('[("put": "/p/2", "value": "a"), ("put": "/q/a", "value": "a")]'); }
step a_one_put   { CALL send('[("put": "/p/2", "value": "a")]'); }
step a_if_empty  { CALL send('[("if": [("key": "/q/", "prefix": true, "version": 0)], "then": [("put": "/q/a", "value": "a")])]'); }
step a_then_fail { CALL send('[("if": [("key": "/q/", "prefix": true, "version": 0)], "then": [("put": "/q/a", "value": "a")]), ("put": "/p/1", "value": "a", "lease": 404)]'); }
step a_then_keep { CALL send('[("delete": "/p/", "prefix": true), ("put": "/p/1", "ignore_value": true)]'); }
step a_if_no_row { CALL send('[("if": [("key": "/t/b", "version": 0)], "then": [("put": "/q/a", "value": "a")])]'); }
step a_as_reader { SET ROLE regress_phantoms; }
step a_if_absent { CALL send('[("if": [("key": "/p/2", "version": 0)], "then": [("put": "/q/a", "value": "a")])]'); }
step a_oldest    { CALL send('[("then": [("put": "/q/a", "value": "a"), ("get": "/q/", "prefix": true, "sort_by": "create_revision", "max_rows": 1)])]'); }
teardown { RESET ROLE; }

session b
step b_begin    { BEGIN; }
step b_put      { SELECT FROM etcdwatch.put('/p/2', 'b'); }
step b_put_more { SELECT FROM etcdwatch.put('/p/3', 'b'); }
step b_insert   { INSERT INTO t VALUES ('b'); }
step b_commit   { COMMIT; }
step b_if_empty { CALL send('[("if": [("key": "/q/", "prefix": true, "version": 0)], "then": [("put": "/q/b", "value": "b")])]'); }
step b_oldest   { CALL send('[("then": [("put": "/q/b", "value": "b"), ("get": "/q/", "prefix": true, "sort_by": "create_revision", "max_rows": 1)])]'); }

session gate
step gate_resolved  { SELECT FROM inject.attach('commit-resolved', 'lock', times => 1), pg_advisory_lock(hashtext('commit-resolved')); }
step gate_overtaken { SELECT FROM inject.attach('commit-overtaken', 'lock', times => 1), pg_advisory_lock(hashtext('commit-overtaken')); }
step open           { SELECT FROM pg_advisory_unlock_all(); }
step events
{
  SELECT dense_rank() OVER (ORDER BY revision) AS nth, type, key, value
  FROM etcdwatch.watch('', (TABLE start)) WHERE type <> 'progress';
}

# A key that is committed below a delete of its prefix goes with it.
permutation a_begin a_clear b_put a_commit events

# So does one that arrives while the commit deals with the first.
permutation gate_overtaken a_begin a_clear b_put a_commit b_put_more open(a_commit) events

# Each of several deletes takes the newcomers of its own prefix, and no others.
permutation a_begin a_clear_all b_put b_put_more b_if_empty a_commit events

# A put of the deleter's own comes after the delete, whoever else has put that key.
permutation a_begin a_clear b_put a_put a_commit events

# A delete that was rolled back takes nothing.
permutation a_begin a_put a_savepoint a_clear a_rollback b_put_more a_commit events

# A key that is still open when the delete commits comes after it.
permutation b_begin b_put a_clear b_commit events

# A batch's delete counts and returns the newcomer too.
permutation gate_resolved a_delete b_put open(a_delete) events

# Among several it is busy instead, and the others commit.
permutation gate_resolved a_several b_put open(a_several) events

# A key that an open transaction has locked is busy among several, and awaited alone.
permutation b_begin b_put a_two_puts a_one_put b_commit events

# Of two that each put a key if the prefix is empty, one wins.
permutation gate_resolved a_if_empty b_if_empty open(a_if_empty) events

# That holds although a later request of the batch fails.
permutation gate_resolved a_then_fail b_if_empty open(a_then_fail) events

# A request does not fail for what one before it did, if that ends up busy.
permutation gate_resolved a_then_keep b_put open(a_then_keep) events

# A row of a tracked table counts, although nothing could be locked for it.
permutation gate_resolved a_if_no_row b_insert open(a_if_no_row) events

# A key that the caller may only read is not locked against its writers, and counts too.
permutation gate_resolved a_as_reader a_if_absent b_put open(a_if_absent) events

# Two that each put a key and read the oldest agree on which that is.
permutation gate_resolved a_oldest b_oldest open(a_oldest) events
