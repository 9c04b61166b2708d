/*
 * cork.c
 *	  Sends a large result to the client in full TCP segments.
 *
 * PostgreSQL sends a reply in pieces of 8 kB, each of which is a packet of its
 * own and wakes the client.  That costs more than reading the rows.  So the
 * socket is corked once a result is known to be large, until the executor has
 * sent its last row.
 */
#include "postgres.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include "libpq/libpq-be.h"
#include "miscadmin.h"

#include "api/api.h"

/* A smaller reply is too few packets for corking the socket to pay. */
#define LARGE_REPLY_BYTES (24 * 1024)

typedef struct ReplyState
{
	bool to_client; /* the running plan sends its rows there */
	bool corked;
} ReplyState;

static ExecutorRun_hook_type next_executor_run;
static ReplyState reply;

/* This fails, and does no harm, if the client did not come by TCP. */
static void
set_cork(int on)
{
#ifdef TCP_CORK
	/* A background worker has no socket, but may send "remote" rows to a queue. */
	if (MyProcPort)
		(void) setsockopt(MyProcPort->sock, IPPROTO_TCP, TCP_CORK, &on, sizeof(on));
#endif
	reply.corked = on;
}

/* Tell that the reply will have at least so many bytes. */
void
cork_for_reply_of(int64 bytes)
{
	if (bytes > LARGE_REPLY_BYTES && reply.to_client && !reply.corked)
		set_cork(true);
}

/* A socket that stayed corked would hold the end of the reply back for 200 ms. */
static void
return_to(ReplyState outer)
{
	if (reply.corked && !outer.corked)
		set_cork(false);
	reply = outer;
}

static void
on_executor_run(EXECUTOR_RUN_PARAMETERS)
{
	CommandDest destination = query->dest->mydest;
	ReplyState outer = reply;

	reply.to_client = destination == DestRemote || destination == DestRemoteExecute;
	PG_TRY();
	{
		next_executor_run(EXECUTOR_RUN_ARGUMENTS);
	}
	PG_CATCH();
	{
		return_to(outer);
		PG_RE_THROW();
	}
	PG_END_TRY();
	return_to(outer);
}

/* Hook into the executor, once, at start-up. */
void
cork_init(void)
{
	next_executor_run = ExecutorRun_hook ? ExecutorRun_hook : standard_ExecutorRun;
	ExecutorRun_hook = on_executor_run;
}
