/*
 * error.h
 *	  Fills in an etcdwatch_error.  Each function returns the status that it set.
 */
#ifndef ETCDWATCH_ERROR_H
#define ETCDWATCH_ERROR_H

#include <libpq-fe.h>

#include "../packed/codec.h"
#include "etcdwatch.h"

extern etcdwatch_status ew_error(etcdwatch_error *error, etcdwatch_status status,
								 const char *format, ...)
	__attribute__((format(printf, 3, 4)));
extern etcdwatch_status ew_error_no_memory(etcdwatch_error *error);
extern etcdwatch_status ew_error_from_errno(etcdwatch_error *error, const char *action);
extern etcdwatch_status ew_error_from_callback(etcdwatch_error *error, int code);
extern etcdwatch_status ew_error_from_conn(etcdwatch_error *error, const PGconn *pg);

/* ETCDWATCH_OK, leaving the error alone, if the result is a success. */
extern etcdwatch_status ew_error_from_result(etcdwatch_error *error, const PGconn *pg,
											 const PGresult *result);

/* The same for the answer to a packed request. */
extern etcdwatch_status ew_error_from_answer(etcdwatch_error *error,
											 const PackedAnswer *answer);
extern etcdwatch_status ew_error_malformed(etcdwatch_error *error);
extern bool ew_error_may_pass(const etcdwatch_error *error);

#endif
