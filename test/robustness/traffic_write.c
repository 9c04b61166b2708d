/*
 * traffic_write.c
 *	  Writers: puts, compare-and-swaps and table writes, alone and in transactions.
 *
 * A writer is never told its revision. Every transaction therefore leaves at least
 * one value behind, by which the model finds it in the history.
 */
#include "traffic.h"

#define MAX_STEPS 4

static bool
step_answered_yes(const Session *session)
{
	return session_number(session, 0, "yes") != 0;
}

/* A lone statement that went unanswered may have done its work. */
static bool
step_may_have_applied(const Session *session, const Op *op)
{
	return op->outcome != OUTCOME_OK || step_answered_yes(session);
}

static void
note_put(Op *op, int64_t key, int64_t value, int64_t lease)
{
	Item *item = op_add(op, ITEM_PUT, key);

	item->value = value;
	item->lease = lease;
}

/* Writes a new value to a put key or a row. */
void
write_put(Session *session, Op *op, int64_t key, int64_t lease)
{
	int64_t value = session_new_value(session);
	char text[MAX_VALUE_SIZE];

	value_text(key, value, text);
	if (key_group(key) == GROUP_ROW)
		session_query(session, op,
					  "INSERT INTO plain VALUES ($1, $2) "
					  "ON CONFLICT (id) DO UPDATE SET v = $2",
					  "ss", key_row_id(key), text);
	else if (key_group(key) == GROUP_MEMBER)
		session_query(session, op,
					  "INSERT INTO member VALUES ($1, $2, $3) "
					  "ON CONFLICT (id) DO UPDATE SET v = $2, lease = $3",
					  "ssn", key_row_id(key), text, lease);
	else
		session_query(session, op, "SELECT etcdwatch.put($1, $2, $3)", "ssn",
					  key_name(key), text, lease);
	note_put(op, key, value, lease);
}

void
write_receipt(Session *session, Op *op)
{
	write_put(session, op, receipt_key(session), 0);
}

static void
write_delete(Session *session, Op *op, int64_t key, bool first_touch)
{
	bool is_row = key_group(key) == GROUP_ROW;

	if (is_row)
		session_query(session, op,
					  "DELETE FROM plain WHERE id = $1 RETURNING true AS yes", "s",
					  key_row_id(key));
	else
		session_query(session, op, "SELECT etcdwatch.delete($1) AS yes", "s",
					  key_name(key));

	/* A plain DELETE misses a row that is replaced while it waits. */
	if (first_touch && (step_answered_yes(session) || !is_row))
		op_add(op, step_answered_yes(session) ? ITEM_EXISTS : ITEM_ABSENT, key);
	if (step_answered_yes(session) || !first_touch)
		op_add(op, ITEM_DELETE, key);
}

static void
write_put_if(Session *session, Op *op, int64_t key, int64_t expected)
{
	int64_t value = session_new_value(session);
	char text[MAX_VALUE_SIZE];
	bool applied;

	session_query(session, op, "SELECT etcdwatch.put_if($1, $2, $3) AS yes", "ssi",
				  key_name(key), value_text(key, value, text), expected);
	applied = step_may_have_applied(session, op);
	op_add(op, applied ? ITEM_SAME : ITEM_DIFFERS, key)->revision = expected;
	if (applied)
		note_put(op, key, value, 0);
}

static void
write_delete_if(Session *session, Op *op, int64_t key, int64_t expected)
{
	session_query(session, op, "SELECT etcdwatch.delete_if($1, $2) AS yes", "si",
				  key_name(key), expected);
	op_add(op, step_answered_yes(session) ? ITEM_SAME : ITEM_DIFFERS, key)->revision =
		expected;
	if (step_answered_yes(session))
		op_add(op, ITEM_DELETE, key);
}

static void
write_lock_key(Session *session, Op *op, int64_t key)
{
	session_query(session, op, "SELECT * FROM etcdwatch.get($1, for_update => true)", "s",
				  key_name(key));
	op_add(op, ITEM_SAME, key)->revision = session_number(session, 0, "mod_revision");
}

static void
write_and_undo(Session *session, Op *op, int64_t key)
{
	session_query(session, op, "SAVEPOINT undone", "");
	write_put(session, op, key, 0);
	session_query(session, op, "ROLLBACK TO undone", "");
	op->item_count--;
}

Op
write_begin(Session *session)
{
	Op op = session_begin(session, OP_WRITE);

	session_query(session, &op, "BEGIN", "");
	op.flushed = one_in(&session->random, 100); /* rarely, as it saves all before it */
	if (op.flushed)
		session_query(session, &op, "SET LOCAL synchronous_commit = on", "");
	return op;
}

bool
write_commit(Session *session, Op *op)
{
	if (op->outcome == OUTCOME_OK)
		op->commit = now();
	session_query(session, op, "COMMIT", "");
	return session_end(session, op);
}

/* One or two steps on a key. Says whether they surely leave a value behind. */
static bool
touch_key(Session *session, Op *op, int64_t key)
{
	switch (random_between(&session->random, 0, 7))
	{
		case 0:
			write_delete(session, op, key, true);
			return false;
		case 1:
			write_put(session, op, key, 0);
			write_delete(session, op, key, false);
			return false;
		case 2:
			write_and_undo(session, op, key);
			return false;
		case 3:
			write_delete(session, op, key, true);
			break;
		case 4:
			if (key_group(key) == GROUP_KV)
				write_lock_key(session, op, key);
			break;
		case 5:
			write_put(session, op, key, 0);
			break;
	}
	write_put(session, op, key, 0);
	return true;
}

/* Keys are taken in order, as a deadlock would stop the traffic for a second. */
static void
transact(Session *session)
{
	Op op = write_begin(session);
	int64_t steps = random_between(&session->random, 1, MAX_STEPS);
	int64_t stride = 2 * GROUP_SIZE / steps;
	bool leaves_value = false;

	for (int64_t step = 0; step < steps; step++)
	{
		int64_t place = step * stride + random_between(&session->random, 0, stride - 1);
		Group group = place < GROUP_SIZE ? GROUP_KV : GROUP_ROW;

		leaves_value |= touch_key(session, &op, group_start(group) + place % GROUP_SIZE);
	}
	if (!leaves_value)
		write_receipt(session, &op);
	if (op.outcome == OUTCOME_OK && one_in(&session->random, 10))
		op.outcome = OUTCOME_FAILED;
	write_commit(session, &op);
}

static void
put_alone(Session *session, Group group)
{
	Op op = session_begin(session, OP_WRITE);

	op.commit = op.start;
	write_put(session, &op, random_key(session, group), 0);
	session_end(session, &op);
}

/* All on two keys, so that many compares fail. */
static void
compare_and_swap(Session *session)
{
	int64_t key = group_start(GROUP_KV) + random_between(&session->random, 0, 1);
	int64_t expected = read_key(session, key);
	Op op;

	if (expected != 0 && one_in(&session->random, 3))
	{
		op = write_begin(session);
		write_delete_if(session, &op, key, expected);
		write_receipt(session, &op);
		write_commit(session, &op);
		return;
	}
	op = session_begin(session, OP_WRITE);
	op.commit = op.start;
	write_put_if(session, &op, key, expected);
	session_end(session, &op);
}

static void
rewrite_wide_table(Session *session)
{
	Op op = write_begin(session);
	bool truncates = one_in(&session->random, 4);
	int64_t value = session_new_value(session);
	char text[MAX_VALUE_SIZE];

	if (truncates)
		session_query(session, &op, "TRUNCATE wide", "");
	else
		session_query(session, &op,
					  "INSERT INTO wide SELECT to_char(n, 'FM0000'), $1 "
					  "FROM generate_series(0, $2::int - 1) AS n "
					  "ON CONFLICT (id) DO UPDATE SET v = $1",
					  "si", value_text(group_start(GROUP_WIDE), value, text),
					  (int64_t) WIDE_SIZE);
	for (int64_t key = group_start(GROUP_WIDE); key < KEY_LIMIT; key++)
		op_add(&op, truncates ? ITEM_DELETE : ITEM_PUT, key)->value =
			truncates ? 0 : value;
	write_receipt(session, &op);
	write_commit(session, &op);
}

void
writer_round(Session *session)
{
	int64_t choice = random_between(&session->random, 0, 1499);

	if (choice == 0)
		rewrite_wide_table(session);
	else if (choice < 300)
		put_alone(session, GROUP_KV);
	else if (choice < 600)
		put_alone(session, GROUP_ROW);
	else if (choice < 1000)
		compare_and_swap(session);
	else
		transact(session);
	if (one_in(&session->random, 4))
		pause_for(random_between(&session->random, 0, 2 * MILLISECOND));
}
