/*
 * statement.c
 *	  SQL statements with their parameters, and the rows that come back.
 *
 * Every statement is the unnamed one, parsed, bound and run in a single round trip.  That
 * leaves no state in the session, so it works through a transaction pooler.
 */
#include <assert.h>
#include <endian.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "statement.h"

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

void
ew_bind_flag(Statement *statement, bool flag)
{
	ew_bind_text(statement, flag ? "t" : "f");
}

void
ew_bind_bytes(Statement *statement, etcdwatch_bytes bytes)
{
	statement->failed |= bytes.length > INT_MAX;
	statement->lengths[statement->count] = (int) bytes.length;
	statement->formats[statement->count] = 1;
	ew_bind_text(statement, bytes.data);
}

void
ew_bind_packed(Statement *statement, const Packer *packer)
{
	statement->failed |= packer->failed;
	ew_bind_bytes(statement, (etcdwatch_bytes){packer->data, packer->length});
}

static void
append_word(Packer *array, size_t word)
{
	uint32_t bytes = htobe32((uint32_t) word);

	ew_pack_raw(array, &bytes, sizeof(bytes));
}

void
ew_array_begin(Packer *array, Oid element_type, size_t count)
{
	append_word(array, 1); /* dimensions */
	append_word(array, 1); /* may hold NULL */
	append_word(array, element_type);
	append_word(array, count);
	append_word(array, 1); /* lower bound */
}

void
ew_array_add(Packer *array, etcdwatch_bytes element)
{
	append_word(array, element.data != NULL ? element.length : UINT32_MAX);
	if (element.data != NULL)
		ew_pack_raw(array, element.data, element.length);
}

void
ew_bind_list(Statement *statement, const char *const *list, Packer *array)
{
	size_t count = 0;

	if (list != NULL)
	{
		while (list[count] != NULL)
			count++;
		ew_array_begin(array, TEXT_OID, count);
	}
	for (size_t i = 0; i < count; i++)
		ew_array_add(array, (etcdwatch_bytes){list[i], strlen(list[i])});
	ew_bind_packed(statement, array);
}

void
ew_compose(Statement *statement, const char *piece)
{
	size_t length = strlen(statement->composed);
	size_t size = strlen(piece) + 1;

	assert(length + size <= sizeof(statement->composed));
	memcpy(statement->composed + length, piece, size);
	statement->sql = statement->composed;
}

Statement *
ew_argument(Statement *statement, const char *name)
{
	bool is_first = strchr(statement->composed, '\0')[-1] == '(';
	char argument[48];

	snprintf(argument, sizeof(argument), "%s%s => $%d", is_first ? "" : ", ", name,
			 statement->count + 1);
	ew_compose(statement, argument);
	return statement;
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

void
ew_statement_batch(Statement *statement, const Packer *requests)
{
	statement->sql = "CALL etcdwatch.batch_bytes($1)";
	ew_bind_packed(statement, requests);
}

void
ew_statement_read_batch(Statement *statement, const Packer *requests)
{
	statement->sql = "SELECT etcdwatch.read_batch_bytes($1)";
	ew_bind_packed(statement, requests);
}

void
ew_statement_grant(Statement *statement, int64_t ttl_ms, int64_t id)
{
	statement->sql = "SELECT etcdwatch.lease_grant($1, $2)";
	ew_bind_interval(statement, ttl_ms);
	ew_bind_unless_zero(statement, id);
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

bool
ew_read_flag(const PGresult *result, int row, int column)
{
	const char *flag = ew_read_text(result, row, column);

	return flag != NULL && *flag != 0;
}

etcdwatch_bytes
ew_read_bytes(const PGresult *result, int row, int column)
{
	const char *data = ew_read_text(result, row, column);

	return (etcdwatch_bytes){data, data ? (size_t) PQgetlength(result, row, column) : 0};
}

Unpacker
ew_read_answers(const PGresult *result)
{
	etcdwatch_bytes answers = ew_read_bytes(result, 0, 0);

	return ew_unpacker(answers.data, answers.length);
}

etcdwatch_kv
ew_read_packed_kv(Unpacker *answers)
{
	PackedEntry entry;

	ew_unpack_entry(answers, &entry);
	return (etcdwatch_kv){
		.key = {entry.key.data, entry.key.length},
		.value = {entry.value.data, entry.value.length},
		.create_revision = entry.create_revision,
		.mod_revision = entry.mod_revision,
		.version = entry.version,
		.lease = entry.lease,
	};
}
