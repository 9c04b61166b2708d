/*
 * operation.h
 *	  A get, put or del as a request to the server, alone or in a txn.
 */
#ifndef CLI_OPERATION_H
#define CLI_OPERATION_H

#include "command.h"

/* Points into the call.  A put without a value has NULL.  May end the process. */
extern etcdwatch_op parse_operation(const Call *call, etcdwatch_span span);

/*
 * Whether a call for bytes did nothing, because the catalog is that of 1.0.  Asking for
 * its version first would cost every command a round trip.
 */
extern bool failed_on_old_catalog(const Call *call, etcdwatch_status status);

/* Each of these returns an exit code. */

/* Refuses bytes that would not be the database's own form of the same text. */
extern int check_encoding(const Call *call, const etcdwatch_op *op);
extern int execute(const Call *call, const etcdwatch_op *op,
				   const etcdwatch_result **result);

/* As text, a txn's responses are left to the caller. */
extern int print_response(const Call *call, const etcdwatch_op *op,
						  const etcdwatch_result *result);

#endif
