/*
 * dial.h
 *	  Opens connections, in the caller's thread or in the background.
 */
#ifndef ETCDWATCH_DIAL_H
#define ETCDWATCH_DIAL_H

#include <libpq-fe.h>

#include "etcdwatch.h"

typedef struct Dial Dial;

/* The options must outlive the connection.  NULL, with the error set, on failure. */
extern PGconn *ew_dial(etcdwatch_options *options, etcdwatch_error *error);

/* NULL with errno on failure.  The descriptor is readable once the attempt has ended. */
extern Dial *ew_dial_start(const etcdwatch_options *options, bool primary_only);
extern int ew_dial_fd(const Dial *dial);

/* The outcome of an attempt that has ended, as ew_dial would give it. */
extern PGconn *ew_dial_take(Dial *dial, etcdwatch_options *options,
							etcdwatch_error *error);

/* Does not wait for the attempt to end. */
extern void ew_dial_free(Dial *dial);

#endif
