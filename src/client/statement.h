/*
 * statement.h
 *	  SQL statements with their parameters, and the rows that come back.
 */
#ifndef ETCDWATCH_STATEMENT_H
#define ETCDWATCH_STATEMENT_H

#include <libpq-fe.h>

#include "../packed/codec.h"
#include "etcdwatch.h"

#define MAX_PARAMETERS 12

#define BYTEA_OID 17
#define INT8_OID 20
#define TEXT_OID 25

/* Points into itself, so it must not be copied once it has parameters. */
typedef struct Statement
{
	const char *sql;
	bool text_result; /* binary otherwise */
	bool failed;	  /* there was no memory for a parameter */
	int count;
	const char *values[MAX_PARAMETERS];
	int lengths[MAX_PARAMETERS]; /* of binary values */
	int formats[MAX_PARAMETERS];
	char digits[MAX_PARAMETERS][32];
	char composed[640];
} Statement;

/* Each adds the next parameter. */
extern void ew_bind_text(Statement *statement, const char *text);
extern void ew_bind_number(Statement *statement, int64_t number);
extern void ew_bind_unless_zero(Statement *statement, int64_t number);
extern void ew_bind_interval(Statement *statement, int64_t milliseconds);
extern void ew_bind_flag(Statement *statement, bool flag);
extern void ew_bind_bytes(Statement *statement, etcdwatch_bytes bytes); /* or text */
extern void ew_bind_packed(Statement *statement, const Packer *packer);

/* The list ends with NULL, or is NULL.  The caller frees the array after sending. */
extern void ew_bind_list(Statement *statement, const char *const *list, Packer *array);

/* Adds three: the prefix, from_key and to_key. */
extern void ew_bind_keys(Statement *statement, const etcdwatch_keys *keys);

/* An array in the binary format, in which nothing needs quoting. */
extern void ew_array_begin(Packer *array, Oid element_type, size_t count);
extern void ew_array_add(Packer *array, etcdwatch_bytes element);

/*
 * A statement whose arguments vary is composed of pieces.  ew_argument adds a named one
 * to the call that is open, and returns the statement, to bind the value to.
 */
extern void ew_compose(Statement *statement, const char *piece);
extern Statement *ew_argument(Statement *statement, const char *name);

extern bool ew_statement_send(const Statement *statement, PGconn *pg);

/* Statements that more than one part of the library sends. */
extern void ew_statement_revision(Statement *statement);
extern void ew_statement_batch(Statement *statement, const Packer *requests);
extern void ew_statement_read_batch(Statement *statement, const Packer *requests);
extern void ew_statement_grant(Statement *statement, int64_t ttl_ms, int64_t id);
extern void ew_statement_revoke(Statement *statement, int64_t lease);

/* Readers of binary results.  NULL, or a row that is not there, gives 0 or NULL. */
extern int64_t ew_read_number(const PGresult *result, int row, int column);
extern bool ew_read_flag(const PGresult *result, int row, int column);
extern const char *ew_read_text(const PGresult *result, int row, int column);
extern etcdwatch_bytes ew_read_bytes(const PGresult *result, int row, int column);

/* The reply to ew_statement_batch, and the entries in it. */
extern Unpacker ew_read_answers(const PGresult *result);
extern etcdwatch_kv ew_read_packed_kv(Unpacker *answers);

#endif
