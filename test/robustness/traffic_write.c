/*
 * traffic_write.c
 *	  Writers: puts, compare-and-swaps and table writes, alone and in transactions.
 *
 * A writer whose answer is lost is not told its revision. Every transaction therefore
 * leaves at least one value behind, by which the model finds it in the history.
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
	char buffer[MAX_VALUE_SIZE];
	PackedBytes bytes = value_bytes(key, value, buffer);

	if (key_group(key) == GROUP_ROW)
		session_query(session, op,
					  "INSERT INTO plain VALUES ($1, $2) "
					  "ON CONFLICT (id) DO UPDATE SET v = $2",
					  "sb", key_row_id(key), bytes);
	else if (key_group(key) == GROUP_MEMBER)
		session_query(session, op,
					  "INSERT INTO member VALUES ($1, $2, $3) "
					  "ON CONFLICT (id) DO UPDATE SET v = $2, lease = $3",
					  "sbn", key_row_id(key), bytes, lease);
	else
		session_query(session, op,
					  IN_EITHER_FORM(wants_bytes(session, key), "SELECT etcdwatch.put",
									 "($1, $2, $3)"),
					  "bbn", key_bytes(key), bytes, lease);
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
		session_query(session, op,
					  IN_EITHER_FORM(wants_bytes(session, key), "SELECT etcdwatch.delete",
									 "($1) AS yes"),
					  "b", key_bytes(key));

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

	session_query(session, op,
				  IN_EITHER_FORM(wants_bytes(session, key), "SELECT etcdwatch.put_if",
								 "($1, $2, $3) AS yes"),
				  "bbi", key_bytes(key), value_bytes(key, value, text), expected);
	applied = step_may_have_applied(session, op);
	op_add(op, applied ? ITEM_SAME : ITEM_DIFFERS, key)->revision = expected;
	if (applied)
		note_put(op, key, value, 0);
}

static void
write_delete_if(Session *session, Op *op, int64_t key, int64_t expected)
{
	session_query(session, op,
				  IN_EITHER_FORM(wants_bytes(session, key), "SELECT etcdwatch.delete_if",
								 "($1, $2) AS yes"),
				  "bi", key_bytes(key), expected);
	op_add(op, step_answered_yes(session) ? ITEM_SAME : ITEM_DIFFERS, key)->revision =
		expected;
	if (step_answered_yes(session))
		op_add(op, ITEM_DELETE, key);
}

static void
write_lock_key(Session *session, Op *op, int64_t key)
{
	session_query(session, op,
				  IN_EITHER_FORM(wants_bytes(session, key), "SELECT * FROM etcdwatch.get",
								 "($1, for_update => true)"),
				  "b", key_bytes(key));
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

/* The write stands, whatever becomes of the question. */
static void
ask_own_revision(Session *session, Op *op)
{
	Op question = *op;

	op->wrote = session_query(session, &question,
							  "SELECT etcdwatch.last_commit_revision() AS own", "");
	if (op->wrote)
		op->revision = session_number(session, 0, "own");
}

bool
write_commit(Session *session, Op *op)
{
	if (op->outcome == OUTCOME_OK)
		op->commit = now();
	if (session_query(session, op, "COMMIT", "") && one_in(&session->random, 4))
		ask_own_revision(session, op);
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
			if (key_group(key) != GROUP_ROW)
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
	static const Group groups[] = {GROUP_BINARY, GROUP_KV, GROUP_ROW};
	int64_t stride = (int64_t) lengthof(groups) * GROUP_SIZE / steps;
	bool leaves_value = false;

	for (int64_t step = 0; step < steps; step++)
	{
		int64_t place = step * stride + random_between(&session->random, 0, stride - 1);
		Group group = groups[place / GROUP_SIZE];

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

/* All on two keys, a binary one and another, so that many compares fail. */
static void
compare_and_swap(Session *session)
{
	int64_t key = group_start(GROUP_KV) - random_between(&session->random, 0, 1);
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

/* Whatever others put there before this commits must go too. */
static void
delete_under_prefix(Session *session)
{
	Op op = write_begin(session);
	Group group = one_in(&session->random, 2) ? GROUP_BINARY : GROUP_KV;
	PackedBytes prefix = key_bytes(random_key(session, group));

	prefix.length = group_prefix(group).length + 1;
	session_query(session, &op,
				  IN_EITHER_FORM(wants_bytes(session, group_start(group)),
								 "SELECT etcdwatch.delete_prefix", "($1)"),
				  "b", prefix);
	for (int64_t key = group_start(group); key < group_end(group); key++)
	{
		if (key_has_prefix(key, prefix))
			op_add(&op, ITEM_DELETE, key);
	}
	pause_for(random_between(&session->random, 0, MILLISECOND));
	write_receipt(session, &op);
	write_commit(session, &op);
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
					  "bi", value_bytes(group_start(GROUP_WIDE), value, text),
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
		put_alone(session, choice < 100 ? GROUP_BINARY : GROUP_KV);
	else if (choice < 600)
		put_alone(session, GROUP_ROW);
	else if (choice < 640)
		delete_under_prefix(session);
	else if (choice < 1000)
		compare_and_swap(session);
	else
		transact(session);
	if (one_in(&session->random, 4))
		pause_for(random_between(&session->random, 0, 2 * MILLISECOND));
}
