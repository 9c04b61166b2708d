/*
 * session.h
 *	  A client's connection, which turns statements into recorded operations.
 */
#ifndef ROBUSTNESS_SESSION_H
#define ROBUSTNESS_SESSION_H

#include <libpq-fe.h>

#include "grpc.h"
#include "stage.h"

typedef struct Session
{
	int64_t client;
	const char *role; /* its application_name, by which faults pick their victims */
	Random random;
	int64_t values_written;
	bool wants_standby;

	PGconn *conn;
	PGresult *result;		  /* of the last statement */
	unsigned char *unescaped; /* the bytea that was last taken from it */
	int64_t era;			  /* in which the connection was made */
	bool on_standby;

	GrpcChannel *channel; /* beside that connection, to this gateway */
	int64_t gateway;
} Session;

/* A statement that calls the text form of a function, or else its bytes form. */
#define IN_EITHER_FORM(bytes, head, tail) ((bytes) ? head "_bytes" tail : head tail)

extern Op session_begin(Session *session, int64_t kind);
extern bool session_query(Session *session, Op *op, const char *sql, const char *types,
						  ...);
extern int64_t session_classify(const Session *session, const Op *op,
								const char *sqlstate, const char *message);
extern bool session_end(Session *session, Op *op);
extern void session_leave_gateway(Session *session);
extern int64_t unexplained_error(const char *format, ...) PRINTF_LIKE(1, 2);
extern void session_close(Session *session);
extern int64_t session_new_value(Session *session);
extern int64_t session_number(const Session *session, int row, const char *column);
extern PackedBytes session_bytes(Session *session, int row, const char *column);
extern int64_t session_known_key(Op *op, PackedBytes key);
extern int64_t session_key(Session *session, Op *op, int row);
extern void session_add_row(Session *session, Op *op, int row);

#endif
