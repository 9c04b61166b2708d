/*
 * traffic_watch.c
 *	  Watchers, the auditor and the compactor.
 */
#include "traffic.h"

#include <string.h>

#define BATCHES_PER_WATCH 300

typedef struct Watch
{
	Cursor cursor;
	PackedBytes prefix; /* none to ask by from_key and to_key */
	int64_t first;
	int64_t last;
	int64_t max_events;
	int64_t max_bytes;
	int64_t timeout;
	bool split;
	bool with_prev;
	bool audit;
} Watch;

static void
take_batch(Session *session, Op *op)
{
	int progress = PQntuples(session->result) - 1;

	if (progress < 0 ||
		strcmp(PQgetvalue(session->result, progress, PQfnumber(session->result, "type")),
			   "progress") != 0)
	{
		op->outcome = unexplained_error("a batch does not end with a progress row\n");
		return;
	}
	for (int row = 0; row < progress; row++)
		session_add_row(session, op, row);
	op->revision = session_number(session, progress, "revision");
	op->revision_key = session_key(session, op, progress);
	op->more = session_number(session, progress, "more");
}

/* Finishes the operation with one call of watch(), and moves the cursor past it. */
static void
poll_once(Session *session, Op *op, Watch *watch)
{
	bool by_prefix = watch->prefix.data != NULL;

	op->cursor = watch->cursor;
	op->first = watch->first;
	op->last = watch->last;
	op->split = watch->split;
	op->with_prev = watch->with_prev;
	op->audit = watch->audit;
	if (session_query(session, op,
					  IN_EITHER_FORM(wants_bytes(session, op->first),
									 "SELECT * FROM etcdwatch.watch",
									 "($1, $2, $3::int * interval '1 us', $4, $5, "
									 "exact => $6, with_prev => $7, split => $8, "
									 "after_key => $9, from_key => $10, to_key => $11)"),
					  "biiiiiiibbb", by_prefix ? watch->prefix : text_bytes(""),
					  op->cursor.revision, watch->timeout, watch->max_events,
					  watch->max_bytes, (int64_t) (by_prefix && op->first == op->last),
					  op->with_prev, op->split, key_bytes(op->cursor.key),
					  key_bytes(by_prefix ? 0 : op->first),
					  key_bytes(by_prefix ? 0 : op->last + 1)))
		take_batch(session, op);
	if (!session_end(session, op))
		return;

	watch->cursor =
		(Cursor){.revision = op->revision,
				 .key = op->revision_key,
				 .origin = op->era,
				 .obtained = op->end,
				 .witness = op->item_count ? op->items[op->item_count - 1].revision
										   : op->cursor.witness};
}

static Watch
choose_watch(Session *session)
{
	Random *random = &session->random;
	Group group = (Group) random_between(random, 0, GROUP_WIDE);
	Watch watch = {.first = group_start(group), .last = group_end(group) - 1};

	switch (random_between(random, 0, 3))
	{
		case 0:
			watch.prefix = group_prefix(group);
			break;
		case 1:
			watch.first = watch.last = random_key(session, group);
			watch.prefix = key_bytes(watch.first);
			break;
		default:
			watch.first = random_between(random, 1, group_start(GROUP_RECEIPT));
			watch.last = watch.first + random_between(random, 0, 5 * GROUP_SIZE);
	}
	watch.max_events = one_in(random, 2) ? random_between(random, 1, 20) : 1000;
	watch.max_bytes = one_in(random, 4) ? random_between(random, 1, 5000) : 4194304;
	watch.timeout = random_between(random, 1, 20) * MILLISECOND;
	watch.split = one_in(random, 2);
	watch.with_prev = one_in(random, 2);
	return watch;
}

/*
 * Follows one range until it is refused. Now and then the watcher goes back to a
 * bookmark, as a restarted client would: that tries old cursors, reads history
 * instead of the log, and brings cursors into the next era that must still work.
 */
void
watcher_round(Session *session)
{
	Watch watch = choose_watch(session);
	Cursor bookmark;

	if (!read_revision(session, &watch.cursor))
		return;
	bookmark = watch.cursor;
	for (int batch = 0; batch < BATCHES_PER_WATCH && !stage_scene().finished; batch++)
	{
		Op op = session_begin(session, OP_WATCH);

		poll_once(session, &op, &watch);
		if (op.outcome == OUTCOME_GONE)
			return;
		if (one_in(&session->random, 40))
			bookmark = watch.cursor;
		if (one_in(&session->random, op.outcome == OUTCOME_UNKNOWN ? 3 : 100))
			watch.cursor = bookmark;
		maybe_change_server(session, 150);
		pause_for(random_between(&session->random, 0, op.more ? 0 : 3 * MILLISECOND));
	}
}

/*
 * Watches every key for one era. It starts at the compacted revision, and so reads
 * again whatever the end of the last era might have lost.
 */
void
auditor_round(Session *session)
{
	Watch watch = {.prefix = text_bytes(""),
				   .first = 1,
				   .last = KEY_LIMIT - 1,
				   .max_events = 2000,
				   .max_bytes = 4194304,
				   .timeout = 20 * MILLISECOND,
				   .with_prev = true,
				   .audit = true};
	int64_t era = 0;

	while (!stage_scene().finished)
	{
		Op op = session_begin(session, OP_WATCH);

		if (era != session->era &&
			session_query(session, &op, "SELECT etcdwatch.compacted_revision() AS floor",
						  ""))
		{
			era = session->era;
			watch.cursor = (Cursor){.revision = session_number(session, 0, "floor"),
									.origin = era,
									.obtained = op.start};
		}
		poll_once(session, &op, &watch);
		if (op.outcome == OUTCOME_GONE || op.outcome == OUTCOME_FUTURE)
			die("the auditor's cursor %" PRId64 " was refused", op.cursor.revision);
		pause_for(op.more ? 0 : 2 * MILLISECOND);
	}
}

/* Compacts only what the auditor has read in this era, so the model misses nothing. */
void
compactor_round(Session *session)
{
	Scene scene = stage_scene();
	Op op;

	pause_for(random_between(&session->random, 0, 500 * MILLISECOND));
	op = session_begin(session, OP_COMPACT);
	if (scene.audited == 0 || scene.era != session->era)
		return;
	op.cursor.revision = scene.audited;
	session_query(session, &op, "SELECT etcdwatch.compact($1)", "i", scene.audited);
	session_end(session, &op);
}
