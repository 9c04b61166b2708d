/*
 * traffic_read.c
 *	  Readers: gets, ranges, paged loads and plain SQL.
 */
#include "traffic.h"

#define PLAIN_ROWS                                                                       \
	"SELECT '/row/' || id AS key, jsonb_build_object('v', v) AS value FROM plain "

static bool
end_with_entries(Session *session, Op *op)
{
	for (int row = 0; op->outcome == OUTCOME_OK && row < PQntuples(session->result);
		 row++)
		session_add_row(session, op, row);
	return session_end(session, op);
}

static Op
begin_on_keys(Session *session, int64_t kind, int64_t first, int64_t last)
{
	Op op = session_begin(session, kind);

	op.first = first;
	op.last = last;
	return op;
}

/* Finishes the operation with a get of its key. */
bool
finish_get(Session *session, Op *op)
{
	session_query(session, op,
				  IN_EITHER_FORM(wants_bytes(session, op->first),
								 "SELECT * FROM etcdwatch.get", "($1)"),
				  "b", key_bytes(op->first));
	return end_with_entries(session, op);
}

/* Gives the key's mod_revision, or 0. */
int64_t
read_key(Session *session, int64_t key)
{
	Op op = begin_on_keys(session, OP_GET, key, key);

	return finish_get(session, &op) && op.item_count > 0 ? op.items[0].revision : 0;
}

/* Reads a row with plain SQL, or a lock with holder(). */
static void
read_bare(Session *session, Group group)
{
	int64_t key = random_key(session, group);
	Op op = begin_on_keys(session, OP_GET, key, key);

	op.bare = true;
	if (group == GROUP_ROW)
		session_query(session, &op, PLAIN_ROWS "WHERE id = $1", "s", key_row_id(key));
	else
		session_query(session, &op, "SELECT $1::text AS key, * FROM etcdwatch.holder($1)",
					  "s", key_name(key));
	end_with_entries(session, &op);
}

static void
ask_revision(Session *session, Op *op)
{
	if (session_query(session, op, "SELECT etcdwatch.revision()", ""))
		op->revision = session_number(session, 0, "revision");
}

bool
read_revision(Session *session, Cursor *cursor)
{
	Op op = session_begin(session, OP_REVISION);

	ask_revision(session, &op);
	if (!session_end(session, &op))
		return false;
	*cursor = (Cursor){.revision = op.revision, .origin = op.era, .obtained = op.end};
	return true;
}

static void
read_group(Session *session, Group group)
{
	Op op = begin_on_keys(session, OP_RANGE, group_start(group), group_end(group) - 1);

	session_query(session, &op,
				  IN_EITHER_FORM(wants_bytes(session, op.first),
								 "SELECT * FROM etcdwatch.range", "($1)"),
				  "b", group_prefix(group));
	end_with_entries(session, &op);
}

/* The lock comes before the snapshot, to which a rewritten table would lack rows. */
static void
copy_table(Session *session)
{
	Op op =
		begin_on_keys(session, OP_COPY, group_start(GROUP_ROW), group_end(GROUP_ROW) - 1);

	op.bare = true;
	session_query(session, &op, "BEGIN ISOLATION LEVEL REPEATABLE READ", "");
	session_query(session, &op, "LOCK plain IN ACCESS SHARE MODE", "");
	session_query(session, &op, "SELECT count(*) FROM plain", "");
	ask_revision(session, &op);
	session_query(session, &op, PLAIN_ROWS "ORDER BY id", "");
	end_with_entries(session, &op);
}

/* Some loads dawdle, so that a compaction or a crash falls between their pages. */
static void
load_in_pages(Session *session)
{
	int64_t first = random_between(&session->random, 1, group_start(GROUP_WIDE));
	int64_t last = first + random_between(&session->random, 0, 3 * GROUP_SIZE);
	int64_t delay = one_in(&session->random, 60) ? 100 * MILLISECOND : 0;
	Cursor cursor;

	if (!read_revision(session, &cursor))
		return;
	for (int failures = 0; failures < 3;)
	{
		Op op = begin_on_keys(session, OP_PAGE, first, last);

		op.cursor = cursor;
		op.limit = random_between(&session->random, 1, GROUP_SIZE);
		session_query(session, &op,
					  IN_EITHER_FORM(wants_bytes(session, first),
									 "SELECT * FROM etcdwatch.range",
									 "(at_revision => $1, after_key => $2, "
									 "max_rows => $3, from_key => $4, to_key => $5)"),
					  "ibibb", cursor.revision, key_bytes(cursor.key), op.limit,
					  key_bytes(first), key_bytes(last + 1));
		if (!end_with_entries(session, &op))
			failures++;
		else if (op.item_count == 0 || op.items[op.item_count - 1].key <= cursor.key)
			return;
		else
			cursor.key = op.items[op.item_count - 1].key;
		maybe_change_server(session, 1000);
		pause_for(delay);
	}
}

void
reader_round(Session *session)
{
	int64_t choice = random_between(&session->random, 0, 20);
	Group group = (Group) random_between(&session->random, 0, GROUP_WIDE - 1);
	Cursor unused;

	maybe_change_server(session, 200);
	if (choice < 8)
		read_key(session, random_key(session, choice == 0 ? GROUP_WIDE : group));
	else if (choice < 11)
		read_bare(session, choice == 8 ? GROUP_LOCK : GROUP_ROW);
	else if (choice < 13)
		read_revision(session, &unused);
	else if (choice < 17)
		read_group(session, group);
	else if (choice < 18)
		copy_table(session);
	else if (choice < 19)
		fetch_in_batch(session);
	else
		load_in_pages(session);
	pause_for(random_between(&session->random, 0, MILLISECOND));
}
