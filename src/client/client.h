/*
 * client.h
 *	  Runs statements on a client's connection, blocking.
 */
#ifndef ETCDWATCH_CLIENT_H
#define ETCDWATCH_CLIENT_H

#include "statement.h"

/* Memory that results point into. */
typedef struct Block
{
	struct Block *next;
	PGresult *reply; /* or NULL */
	max_align_t data[];
} Block;

struct etcdwatch_client
{
	etcdwatch_options options;
	etcdwatch_error error;
	PGconn *pg;
	_Atomic(PGcancel *) cancel; /* of that connection */
	Block *blocks;				/* the memory of the last batch's results */
	bool in_transaction;
	bool in_range; /* a callback is running while the next page is on its way */
};

/* Makes sure that there is a connection, free for a statement. */
extern etcdwatch_status ew_client_connect(etcdwatch_client *client);
extern etcdwatch_status ew_client_send(etcdwatch_client *client,
									   const Statement *statement);

/* Sets *reply, which the caller clears, on success. */
extern etcdwatch_status ew_client_receive(etcdwatch_client *client, PGresult **reply);

/* Sends and receives.  If number is not NULL, it gets the reply's one bigint. */
extern etcdwatch_status ew_client_call(etcdwatch_client *client,
									   const Statement *statement, int64_t *number);

/* Sends and receives. */
extern etcdwatch_status ew_client_fetch(etcdwatch_client *client,
										const Statement *statement, PGresult **reply);

extern void ew_blocks_free(Block *blocks);

#endif
