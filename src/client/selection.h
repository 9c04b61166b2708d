/*
 * selection.h
 *	  The keys that a read or a mirror is about, in the forms that statements take.
 */
#ifndef ETCDWATCH_SELECTION_H
#define ETCDWATCH_SELECTION_H

#include "statement.h"

/* Starts zeroed, owns all that it points to, and can be freed after a failure. */
typedef struct Selection
{
	bool is_bytes; /* goes through the functions for bytes */
	bool is_union; /* of several spans */

	/* Unless it is a union, all of these hold for its keys. */
	etcdwatch_bytes prefix;
	bool exact;
	etcdwatch_bytes from_key;
	etcdwatch_bytes to_key;

	Packer prefixes;  /* a text[], if it was made of prefixes alone */
	Packer from_keys; /* two bytea[], for a union in bytes */
	Packer to_keys;

	PackedSpan *ranges; /* for bytes: sorted, and apart from each other */
	size_t range_count;

	char *strings;
} Selection;

/* A place in history: after the whole revision, or after that key within it. */
typedef struct Position
{
	int64_t revision;
	etcdwatch_bytes key;
	size_t range; /* the one that a load in bytes has come to */
} Position;

extern etcdwatch_status ew_select_keys(Selection *selection, const etcdwatch_keys *keys,
									   etcdwatch_error *error);
extern etcdwatch_status ew_select_spans(Selection *selection, const etcdwatch_span *spans,
										size_t count, bool is_bytes,
										etcdwatch_error *error);
extern void ew_selection_free(Selection *selection);

/* Adds the arguments by which range() and watch() know the keys, but not "exact". */
extern void ew_bind_selection(Statement *statement, const Selection *selection);

#endif
