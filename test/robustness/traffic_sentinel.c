/*
 * traffic_sentinel.c
 *	  The sentinel, which waits for what the server must do unasked.
 *
 * A restart would hide a worker that sleeps for good. So after each fault the injector
 * waits for a whole round: a key is put on a lease, announced, and left to expire.
 */
#include "traffic.h"

#include <poll.h>
#include <stdlib.h>

#define SHORTEST_TTL (100 * MILLISECOND)
#define POLL_INTERVAL (20 * MILLISECOND)

/* Gives the key's mod_revision while the lease has it, and otherwise 0. */
static int64_t
look_for_key(Session *session, int64_t lease)
{
	Op op = session_begin(session, OP_GET);

	op.first = op.last = receipt_key(session);
	op.lease = lease;
	return finish_get(session, &op) && op.item_count > 0 && op.items[0].lease == lease
			   ? op.items[0].revision
			   : 0;
}

/* Notes the highest payload, until it covers the cursor or the wait is over. */
static void
await_notification(Session *ear, Op *op)
{
	int64_t deadline = now() + LIVENESS_LIMIT;

	while (op->outcome == OUTCOME_OK && op->revision < op->cursor.revision &&
		   now() < deadline)
	{
		struct pollfd socket = {.fd = PQsocket(ear->conn), .events = POLLIN};

		poll(&socket, 1, POLL_INTERVAL / MILLISECOND);
		if (!PQconsumeInput(ear->conn))
			op->outcome = OUTCOME_UNKNOWN;
		for (PGnotify *notice; (notice = PQnotifies(ear->conn)); PQfreemem(notice))
			op->revision = larger(op->revision, strtoll(notice->extra, NULL, 10));
	}
}

static void
await_expiry(Session *session, int64_t lease)
{
	int64_t deadline = now() + SHORTEST_TTL + LIVENESS_LIMIT;

	for (bool last = false; !last;)
	{
		pause_for(POLL_INTERVAL);
		last = now() > deadline;
		if (look_for_key(session, lease) == 0)
			break;
	}
}

/* Gives the lease, or 0 if a fault came between. */
static int64_t
put_on_new_lease(Session *session)
{
	int64_t lease = grant_lease(session, SHORTEST_TTL).lease;
	Op op;

	if (lease == 0)
		return 0;
	op = session_begin(session, OP_WRITE);
	op.commit = op.start;
	op.lease = lease;
	write_put(session, &op, receipt_key(session), lease);
	return session_end(session, &op) ? lease : 0;
}

void
sentinel_round(Session *session)
{
	Session ear = {.client = session->client, .role = "listener"};
	Op listening = session_begin(&ear, OP_LISTEN);
	int64_t lease;

	session_query(&ear, &listening,
				  one_in(&session->random, 2) ? "LISTEN etcdwatch" : "LISTEN sentinel",
				  "");
	lease = put_on_new_lease(session);
	if (lease != 0)
		listening.cursor.revision = look_for_key(session, lease);
	await_notification(&ear, &listening);
	if (session_end(&ear, &listening) && lease != 0)
	{
		await_expiry(session, lease);
		stage_note_patrol(listening.start);
	}
	session_close(&ear);
}
