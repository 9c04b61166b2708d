/*
 * values.c
 *	  Writes arguments and reads columns, in PostgreSQL's binary form.
 */
#include <endian.h>
#include <string.h>

#include "database/values.h"
#include "log.h"

#define NULL_LENGTH (-1)
#define KEPT_CAPACITY ((size_t) 4 * 1024 * 1024)

static void
append(Packer *arguments, const void *data, size_t length)
{
	ew_pack_raw(arguments, data, length);
	if (arguments->failed)
		log_fatal("out of memory");
}

static void
append_int32(Packer *arguments, int32_t number)
{
	uint32_t wire = htobe32((uint32_t) number);

	append(arguments, &wire, sizeof(wire));
}

void
argument_null(Packer *arguments)
{
	append_int32(arguments, NULL_LENGTH);
}

void
argument_bytes(Packer *arguments, PackedBytes bytes)
{
	append_int32(arguments, bytes.data != NULL ? (int32_t) bytes.length : NULL_LENGTH);
	append(arguments, bytes.data, bytes.length);
}

void
argument_int64(Packer *arguments, int64_t number)
{
	uint64_t wire = htobe64((uint64_t) number);

	argument_bytes(arguments, (PackedBytes){(const char *) &wire, sizeof(wire)});
}

void
argument_bool(Packer *arguments, bool truth)
{
	argument_bytes(arguments, (PackedBytes){truth ? "\1" : "\0", 1});
}

/* An interval is its microseconds, and then its days and months. */
void
argument_seconds(Packer *arguments, int64_t seconds)
{
	uint64_t wire[2] = {htobe64((uint64_t) seconds * 1000000), 0};

	argument_bytes(arguments, (PackedBytes){(const char *) wire, sizeof(wire)});
}

size_t
argument_begin(Packer *arguments)
{
	append_int32(arguments, 0);
	return arguments->length;
}

size_t
argument_begin_array(Packer *arguments, Oid element_type, size_t count)
{
	size_t start = argument_begin(arguments);

	append_int32(arguments, 1); /* dimensions */
	append_int32(arguments, 1); /* it may have NULLs */
	append_int32(arguments, (int32_t) element_type);
	append_int32(arguments, (int32_t) count);
	append_int32(arguments, 1); /* the first index */
	return start;
}

void
argument_end(Packer *arguments, size_t start)
{
	uint32_t wire = htobe32((uint32_t) (arguments->length - start));

	memcpy(arguments->data + start - sizeof(wire), &wire, sizeof(wire));
}

PackedBytes
argument_next(const char *arguments, size_t *offset)
{
	uint32_t wire;
	PackedBytes bytes;

	memcpy(&wire, arguments + *offset, sizeof(wire));
	*offset += sizeof(wire);
	if ((int32_t) be32toh(wire) == NULL_LENGTH)
		return (PackedBytes){0};
	bytes = (PackedBytes){arguments + *offset, be32toh(wire)};
	*offset += bytes.length;
	return bytes;
}

void
arguments_clear(Packer *arguments)
{
	if (arguments->capacity > KEPT_CAPACITY)
		ew_pack_free(arguments);
	else
		ew_pack_reset(arguments);
}

int64_t
column_int64(const PGresult *rows, int row, int column)
{
	uint64_t wire = 0;

	if (PQgetlength(rows, row, column) == sizeof(wire))
		memcpy(&wire, PQgetvalue(rows, row, column), sizeof(wire));
	return (int64_t) be64toh(wire);
}

bool
column_bool(const PGresult *rows, int row, int column)
{
	return PQgetlength(rows, row, column) == 1 && *PQgetvalue(rows, row, column) != 0;
}

PackedBytes
column_bytes(const PGresult *rows, int row, int column)
{
	if (PQgetisnull(rows, row, column))
		return (PackedBytes){0};
	return (PackedBytes){PQgetvalue(rows, row, column),
						 (size_t) PQgetlength(rows, row, column)};
}
