# Two sessions that share a consumer apply each change once.

setup { SELECT FROM etcdwatch.consumer_create('c', ARRAY['/k']); }
setup { CREATE TABLE sink (value text); SELECT FROM etcdwatch.put('/k', '1'); }
setup
{
  CREATE FUNCTION apply() RETURNS bigint LANGUAGE sql AS $$
    WITH batch AS (SELECT * FROM etcdwatch.consumer_next('c')),
         stored AS (INSERT INTO sink SELECT value FROM batch WHERE type = 'put' RETURNING 1)
    SELECT (SELECT count(*) FROM stored)
    FROM batch, etcdwatch.consumer_ack('c', revision, key) WHERE type = 'progress'
  $$;
}
teardown
{
  DROP FUNCTION apply;
  DROP TABLE sink;
  SELECT count(etcdwatch.consumer_drop(name)) > 0 AS had_one FROM etcdwatch.consumers;
}

session a
setup { BEGIN; }
step a_next     { SELECT value FROM etcdwatch.consumer_next('c') WHERE type = 'put'; }
step a_apply    { SELECT apply(); }
step a_drop     { SELECT FROM etcdwatch.consumer_drop('c'); }
step a_create   { SELECT FROM etcdwatch.consumer_create('c', ARRAY['/other']); }
step a_commit   { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM sink; }
step b_apply    { SELECT apply(); }
step b_ack      { SELECT FROM etcdwatch.consumer_ack('c', etcdwatch.revision()); }
step b_drop     { SELECT FROM etcdwatch.consumer_drop('c'); }
step b_create   { SELECT FROM etcdwatch.consumer_create('c', ARRAY['/k']); }
step b_commit   { COMMIT; }
step sink       { TABLE sink; }

# The second waits from the first one's next on, and goes on from its ack.
permutation a_next b_apply a_apply a_commit sink
permutation a_apply b_apply a_rollback sink

# An old snapshot does not bring back what was acknowledged.
permutation b_snapshot a_apply b_apply a_commit b_commit sink

# Nobody moves or drops a consumer under its reader.
permutation a_next b_ack a_commit
permutation a_next b_drop a_commit

# A waiter meets the consumer as the other transaction left it.
permutation a_drop b_apply a_commit
permutation a_drop a_create b_apply a_commit
permutation a_drop b_create a_commit
permutation a_drop b_create a_rollback
