/*
 * statement.h
 *	  SQL statements with their parameters, and the rows that come back.
 */
#ifndef ETCDWATCH_STATEMENT_H
#define ETCDWATCH_STATEMENT_H

#include <libpq-fe.h>

#include "etcdwatch.h"

#define MAX_PARAMETERS 10

/* Points into itself, so it must not be copied once it has parameters. */
typedef struct Statement
{
	const char *sql;
	bool text_result; /* binary otherwise */
	int count;
	const char *values[MAX_PARAMETERS];
	int lengths[MAX_PARAMETERS]; /* of binary values */
	int formats[MAX_PARAMETERS];
	char digits[MAX_PARAMETERS][32];
} Statement;

/* A place in history: after the whole revision, or after that key within it. */
typedef struct Position
{
	int64_t revision;
	const char *key;
} Position;

/* Each adds the next parameter. */
extern void ew_bind_text(Statement *statement, const char *text);
extern void ew_bind_number(Statement *statement, int64_t number);
extern void ew_bind_unless_zero(Statement *statement, int64_t number);
extern void ew_bind_interval(Statement *statement, int64_t milliseconds);

/* The list ends with NULL, or is NULL.  The caller frees *buffer after sending. */
extern bool ew_bind_list(Statement *statement, const char *const *list, char **buffer);

/* Adds three: the prefix, from_key and to_key. */
extern void ew_bind_keys(Statement *statement, const etcdwatch_keys *keys);

extern bool ew_statement_send(const Statement *statement, PGconn *pg);

/* Statements that more than one part of the library sends. */
extern void ew_statement_revision(Statement *statement);
extern void ew_statement_page(Statement *statement, const etcdwatch_query *query,
							  const char *after_key, int64_t max_rows);
extern void ew_statement_watch(Statement *statement,
							   const etcdwatch_mirror_config *config,
							   const Position *after, int64_t wait_ms, int max_events);
extern void ew_statement_grant(Statement *statement, int64_t ttl_ms);
extern void ew_statement_revoke(Statement *statement, int64_t lease);

/* Readers of binary results.  NULL, or a row that is not there, gives 0 or NULL. */
extern int64_t ew_read_number(const PGresult *result, int row, int column);
extern const char *ew_read_text(const PGresult *result, int row, int column);

/* A row of ew_statement_page or of ew_statement_watch. */
extern etcdwatch_entry ew_read_entry(const PGresult *result, int row);
extern bool ew_read_more(const PGresult *result, int row);

#endif
