/*
 * statement.c
 *	  SQL statements with their parameters, and the rows that come back.
 *
 * Every statement is the unnamed one, parsed, bound and run in a single round trip.  That
 * leaves no state in the session, so it works through a transaction pooler.
 */
#include <endian.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "statement.h"

#define TEXT_OID 25

/* Well under the default work_mem, past which the server spills a reply to disk. */
#define PAGE_BYTES "1048576"

#define METADATA ", create_revision, mod_revision, version, lease"
#define FROM_GET " FROM etcdwatch.get($1, $2)"
#define FROM_RANGE                                                                       \
	" FROM etcdwatch.range($1, from_key => $2, to_key => $3, at_revision => $4,"         \
	" after_key => $5, max_rows => $6, keys_only => $7, max_bytes => " PAGE_BYTES ")"
#define EVENT_COLUMNS                                                                    \
	"key, value, create_revision, revision, version, lease, prev_value, more"

enum Column
{
	COLUMN_KEY,
	COLUMN_VALUE,
	COLUMN_CREATE_REVISION,
	COLUMN_MOD_REVISION,
	COLUMN_VERSION,
	COLUMN_LEASE,
	COLUMN_PREV_VALUE,
	COLUMN_MORE
};

void
ew_bind_text(Statement *statement, const char *text)
{
	statement->values[statement->count++] = text;
}

static void
bind_quantity(Statement *statement, int64_t number, const char *unit)
{
	char *digits = statement->digits[statement->count];

	snprintf(digits, sizeof(statement->digits[0]), "%" PRId64 "%s", number, unit);
	ew_bind_text(statement, digits);
}

void
ew_bind_number(Statement *statement, int64_t number)
{
	bind_quantity(statement, number, "");
}

void
ew_bind_unless_zero(Statement *statement, int64_t number)
{
	if (number == 0)
		ew_bind_text(statement, NULL);
	else
		ew_bind_number(statement, number);
}

void
ew_bind_interval(Statement *statement, int64_t milliseconds)
{
	bind_quantity(statement, milliseconds, " ms");
}

static void
bind_flag(Statement *statement, bool flag)
{
	ew_bind_text(statement, flag ? "t" : "f");
}

static char *
append_word(char *end, size_t word)
{
	uint32_t bytes = htobe32((uint32_t) word);

	return mempcpy(end, &bytes, sizeof(bytes));
}

/* A text[] in the binary format, in which nothing needs quoting. */
bool
ew_bind_list(Statement *statement, const char *const *list, char **buffer)
{
	size_t size = 5 * sizeof(uint32_t);
	size_t count = 0;
	char *end;

	if (list == NULL)
	{
		ew_bind_text(statement, NULL);
		return true;
	}
	for (; list[count] != NULL; count++)
		size += sizeof(uint32_t) + strlen(list[count]);
	if (size > INT_MAX || (*buffer = malloc(size)) == NULL)
		return false;

	end = append_word(*buffer, 1); /* dimensions */
	end = append_word(end, 0);	   /* has no NULL */
	end = append_word(end, TEXT_OID);
	end = append_word(end, count);
	end = append_word(end, 1); /* lower bound */
	for (size_t i = 0; i < count; i++)
	{
		size_t length = strlen(list[i]);

		end = mempcpy(append_word(end, length), list[i], length);
	}
	statement->lengths[statement->count] = (int) size;
	statement->formats[statement->count] = 1;
	ew_bind_text(statement, *buffer);
	return true;
}

void
ew_bind_keys(Statement *statement, const etcdwatch_keys *keys)
{
	ew_bind_text(statement, keys->prefix ? keys->prefix : "");
	ew_bind_text(statement, keys->from_key);
	ew_bind_text(statement, keys->to_key);
}

bool
ew_statement_send(const Statement *statement, PGconn *pg)
{
	return PQsendQueryParams(pg, statement->sql, statement->count, NULL,
							 statement->values, statement->lengths, statement->formats,
							 !statement->text_result);
}

void
ew_statement_revision(Statement *statement)
{
	statement->sql = "SELECT etcdwatch.revision()";
}

/* An exact key has one page only. */
void
ew_statement_page(Statement *statement, const etcdwatch_query *query,
				  const char *after_key, int64_t max_rows)
{
	/* The server writes text columns with less work in the text format. */
	statement->text_result = query->no_metadata;
	if (query->keys.exact)
	{
		if (query->no_metadata)
			statement->sql =
				query->keys_only ? "SELECT key" FROM_GET : "SELECT key, value" FROM_GET;
		else
			statement->sql = query->keys_only ? "SELECT key, NULL::text" METADATA FROM_GET
											  : "SELECT key, value" METADATA FROM_GET;
		ew_bind_text(statement, query->keys.prefix);
		ew_bind_unless_zero(statement, query->revision);
		return;
	}
	statement->sql = query->no_metadata ? "SELECT key, value" FROM_RANGE
										: "SELECT key, value" METADATA FROM_RANGE;
	ew_bind_keys(statement, &query->keys);
	ew_bind_unless_zero(statement, query->revision);
	ew_bind_text(statement, after_key);
	ew_bind_number(statement, max_rows);
	bind_flag(statement, query->keys_only);
}

void
ew_statement_watch(Statement *statement, const etcdwatch_mirror_config *config,
				   const Position *after, int64_t wait_ms, int max_events)
{
	statement->sql = "SELECT " EVENT_COLUMNS " FROM etcdwatch.watch($1, from_key => $2,"
					 " to_key => $3, exact => $4, with_prev => $5, after_revision => $6,"
					 " after_key => $7, timeout => $8, max_events => $9, split => true,"
					 " max_bytes => " PAGE_BYTES ")";
	ew_bind_keys(statement, &config->keys);
	bind_flag(statement, config->keys.exact);
	bind_flag(statement, config->with_prev);
	ew_bind_number(statement, after->revision);
	ew_bind_text(statement, after->key);
	ew_bind_interval(statement, wait_ms);
	ew_bind_number(statement, max_events);
}

void
ew_statement_grant(Statement *statement, int64_t ttl_ms)
{
	statement->sql = "SELECT etcdwatch.lease_grant($1)";
	ew_bind_interval(statement, ttl_ms);
}

void
ew_statement_revoke(Statement *statement, int64_t lease)
{
	statement->sql = "SELECT etcdwatch.lease_revoke($1)";
	ew_bind_number(statement, lease);
}

/* libpq ends binary values with a zero byte too. */
const char *
ew_read_text(const PGresult *result, int row, int column)
{
	if (row >= PQntuples(result) || column >= PQnfields(result) ||
		PQgetisnull(result, row, column))
		return NULL;
	return PQgetvalue(result, row, column);
}

int64_t
ew_read_number(const PGresult *result, int row, int column)
{
	const char *value = ew_read_text(result, row, column);
	uint64_t bytes;

	if (value == NULL || PQgetlength(result, row, column) != sizeof(bytes))
		return 0;
	memcpy(&bytes, value, sizeof(bytes));
	return (int64_t) be64toh(bytes);
}

etcdwatch_entry
ew_read_entry(const PGresult *result, int row)
{
	return (etcdwatch_entry){
		.key = ew_read_text(result, row, COLUMN_KEY),
		.value = ew_read_text(result, row, COLUMN_VALUE),
		.prev_value = ew_read_text(result, row, COLUMN_PREV_VALUE),
		.create_revision = ew_read_number(result, row, COLUMN_CREATE_REVISION),
		.mod_revision = ew_read_number(result, row, COLUMN_MOD_REVISION),
		.version = ew_read_number(result, row, COLUMN_VERSION),
		.lease = ew_read_number(result, row, COLUMN_LEASE),
	};
}

bool
ew_read_more(const PGresult *result, int row)
{
	const char *more = ew_read_text(result, row, COLUMN_MORE);

	return more != NULL && *more != 0;
}
