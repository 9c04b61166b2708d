# track and DDL against other sessions' open transactions.

setup
{
  CREATE TYPE mood AS ENUM ('calm', 'cross');
  CREATE TABLE t (k int PRIMARY KEY, v mood);
  CREATE TABLE u (k int PRIMARY KEY, v text);
  INSERT INTO u VALUES (1, 'calm');
  CREATE TABLE parts (k int PRIMARY KEY) PARTITION BY LIST (k);
  CREATE TABLE part1 PARTITION OF parts FOR VALUES IN (1);
  CREATE TABLE part2 AS SELECT 2 AS k;
  ALTER TABLE part2 ADD PRIMARY KEY (k);
  INSERT INTO t VALUES (1, 'calm');
}
teardown
{
  DROP TABLE IF EXISTS t, u, parts, part1, part2;
  DROP TYPE mood;
  SELECT FROM etcdwatch.delete_prefix('/');
}

session a
step a_begin       { BEGIN; }
step a_snapshot    { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM u; }
step a_track       { SELECT FROM etcdwatch.track('t', '/t/'); }
step a_track_parts { SELECT FROM etcdwatch.track('parts', '/parts/'); }
step a_untrack     { SELECT FROM etcdwatch.untrack('t'); }
step a_untrack_parts { SELECT FROM etcdwatch.untrack('parts'); }
step a_resync      { SELECT etcdwatch.resync('t'); }
step a_rename      { ALTER TABLE t RENAME v TO w; }
step a_relabel     { ALTER TYPE mood RENAME VALUE 'calm' TO 'still'; }
step a_truncate    { TRUNCATE t; }
step a_attach      { ALTER TABLE parts ATTACH PARTITION part2 FOR VALUES IN (2); }
step a_detach      { ALTER TABLE parts DETACH PARTITION part1 CONCURRENTLY; }
step a_commit      { COMMIT; }
step a_rollback    { ROLLBACK; }

session b
step b_begin       { BEGIN; }
step b_snapshot    { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM u; }
step b_put         { SELECT FROM etcdwatch.put('/t/9', 'b'); }
step b_track_below { SELECT FROM etcdwatch.track('u', '/t/u/'); }
step b_track_u     { SELECT FROM etcdwatch.track('u', '/u/'); }
step b_retype      { ALTER TABLE u ALTER v TYPE mood USING v::mood; }
step b_insert      { INSERT INTO t VALUES (2, enum_first(NULL::mood)); }
step b_insert_part { INSERT INTO parts VALUES (1); }
step b_select      { SELECT count(*) FROM t, parts; }
step b_commit      { COMMIT; }
step b_rollback    { ROLLBACK; }

session reader
step keys   { SELECT key, value::jsonb FROM etcdwatch.range() WHERE value <> 'b' UNION ALL SELECT key, to_jsonb(problem) FROM etcdwatch.verify(); }

# Of a put and a track that overlap, the later waits, and fails if the earlier commits.
permutation b_begin b_put a_track b_commit
permutation b_begin b_put a_track b_rollback keys
permutation a_begin a_track b_put a_commit keys
permutation a_begin a_track b_put a_rollback

# An old snapshot does not hide the other.
permutation a_snapshot b_put a_track a_commit
permutation b_snapshot a_track b_put b_commit

# Two tables cannot get overlapping prefixes at once.
permutation a_begin a_track b_track_below a_commit

# track waits for a writer and includes its row, whatever its own snapshot shows.
permutation b_begin b_insert a_track b_commit keys
permutation a_snapshot b_insert a_track a_commit keys

# A writer that waited for track, or began before it, is captured.  One that waited for untrack is not.
permutation a_begin a_track b_insert a_commit keys
permutation b_snapshot a_track b_insert b_commit keys
permutation a_track a_begin a_untrack b_insert a_commit keys

# Whatever compares the whole table also sees rows that are newer than its snapshot.
permutation a_track a_snapshot b_insert a_resync a_commit keys
permutation a_track a_snapshot b_insert a_rename a_commit keys
permutation a_track a_snapshot b_insert a_truncate a_commit keys

# A writer that waited for a migration uses the new names.
permutation a_track a_begin a_rename b_insert a_commit keys

# Renaming an enum's value would lock no table, so it must exclude writers itself.
permutation a_track b_begin b_insert a_relabel b_commit keys
permutation a_track a_begin a_relabel b_insert a_commit keys

# Nor may a column get that type meanwhile, and keep the old text.
permutation b_track_u a_begin a_relabel b_retype a_commit keys
permutation b_track_u b_begin b_retype a_relabel b_commit keys

# ATTACH goes along with writers of other partitions, and DETACH CONCURRENTLY waits for them.
permutation a_track_parts b_begin b_insert_part a_attach b_commit keys
permutation a_track_parts b_begin b_insert_part a_detach b_commit keys

# verify does not wait for an open transaction, nor take its row for a difference.
permutation a_track b_begin b_insert keys b_commit

# untrack neither waits for a reader nor holds one up.
permutation a_track a_track_parts b_begin b_select a_begin a_untrack a_untrack_parts b_commit b_select a_commit b_insert_part keys
