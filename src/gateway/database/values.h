/*
 * values.h
 *	  The arguments of a statement, in PostgreSQL's binary form.
 *
 * They lie one after another in a packer, each behind its length, which is also how an
 * array holds its elements.
 */
#ifndef GATEWAY_VALUES_H
#define GATEWAY_VALUES_H

#include "database/database.h"

#define BYTEA_OID 17
#define INT8_OID 20

extern void argument_int64(Packer *arguments, int64_t number);
extern void argument_bool(Packer *arguments, bool truth);
extern void argument_seconds(Packer *arguments, int64_t seconds);
extern void argument_null(Packer *arguments);

/* Without data it is NULL. */
extern void argument_bytes(Packer *arguments, PackedBytes bytes);

/* Each begins an argument in pieces, and returns what argument_end needs. */
extern size_t argument_begin(Packer *arguments);
extern size_t argument_begin_array(Packer *arguments, Oid element_type, size_t count);
extern void argument_end(Packer *arguments, size_t start);

/* Reads the argument at *offset, and moves that past it. */
extern PackedBytes argument_next(const char *arguments, size_t *offset);

/* Empties a packer, and gives its memory back if one large request made it grow. */
extern void arguments_clear(Packer *arguments);

#endif
