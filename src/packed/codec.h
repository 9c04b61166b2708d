/*
 * codec.h
 *	  A client's side of the packed form: it writes requests and reads answers.
 *
 * No call fails by itself.  Each sets a flag that stays set and makes later calls do
 * nothing, so a caller checks once, when it is done.
 */
#ifndef ETCDWATCH_PACKED_CODEC_H
#define ETCDWATCH_PACKED_CODEC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "format.h"

/* Borrowed bytes, with no terminator.  NULL data stands for none. */
typedef struct PackedBytes
{
	const char *data;
	size_t length;
} PackedBytes;

/* Without an end it is the key alone, and with an empty one all keys from there on. */
typedef struct PackedSpan
{
	PackedBytes key;
	PackedBytes end;
} PackedSpan;

/* Zero turns each option off. */
typedef struct PackedGet
{
	PackedSpan span;
	int flags;
	PackedField sort;
	int64_t revision;
	int64_t max_rows;
	int64_t max_bytes;
	int64_t min_mod;
	int64_t max_mod;
	int64_t min_create;
	int64_t max_create;
} PackedGet;

typedef struct PackedCompare
{
	PackedSpan span;
	PackedField field;
	PackedRelation relation;
	PackedBytes value; /* for PACKED_VALUE */
	int64_t number;	   /* for any other field */
} PackedCompare;

/* Starts zeroed.  Its data is the argument of batch_bytes(). */
typedef struct Packer
{
	char *data;
	size_t length;
	size_t capacity;
	bool failed; /* memory ran out, or the data would pass 2 GB */
} Packer;

/* Each appends one operation.  A key or value with NULL data is sent as an empty one. */
extern void ew_pack_get(Packer *packer, const PackedGet *get);
extern void ew_pack_put(Packer *packer, PackedBytes key, PackedBytes value, int64_t lease,
						int flags);
extern void ew_pack_delete(Packer *packer, PackedSpan span, int flags);

/*
 * A txn is ew_pack_txn and that many compares, then for each branch, success first,
 * ew_pack_branch and that many operations.
 */
extern void ew_pack_txn(Packer *packer, size_t compares);
extern void ew_pack_compare(Packer *packer, const PackedCompare *compare);
extern void ew_pack_branch(Packer *packer, size_t operations);

/* Appends operations that were packed elsewhere. */
extern void ew_pack_raw(Packer *packer, const void *data, size_t length);

/* Both leave the packer empty and usable; the first keeps its memory. */
extern void ew_pack_reset(Packer *packer);
extern void ew_pack_free(Packer *packer);

/*
 * A place in the result of batch_bytes(), into which all bytes that are read point.  A
 * copy reads on by itself.  Once it has failed it gives zeros and empty lists.
 */
typedef struct Unpacker
{
	const char *next;
	size_t left;
	bool failed; /* the input was short or malformed */
} Unpacker;

typedef struct PackedAnswer
{
	PackedStatus status; /* a response follows PACKED_WROTE and PACKED_READ */
	char sqlstate[6];	 /* of PACKED_FAILED, as is the message */
	PackedBytes message;
} PackedAnswer;

typedef struct PackedResponse
{
	PackedKind kind;
	int64_t revision;
	int64_t count;
	bool flag;

	/*
	 * How many follow: responses for a txn, and otherwise entries.  It is no more than
	 * the input has room for, so memory may be allocated by it.
	 */
	size_t items;
} PackedResponse;

typedef struct PackedEntry
{
	PackedBytes key;
	PackedBytes value; /* may be none, under PACKED_KEYS_ONLY */
	int64_t create_revision;
	int64_t mod_revision;
	int64_t version;
	int64_t lease;
} PackedEntry;

static inline Unpacker
ew_unpacker(const void *data, size_t length)
{
	return (Unpacker){.next = data, .left = length};
}

/*
 * Each reads one item, but not those that follow it.  False if the unpacker has failed.
 */
extern bool ew_unpack_answer(Unpacker *unpacker, PackedAnswer *answer);
extern bool ew_unpack_response(Unpacker *unpacker, PackedResponse *response);
extern bool ew_unpack_entry(Unpacker *unpacker, PackedEntry *entry);

/* Passes all that follows a response which has just been read, at any depth. */
extern bool ew_unpack_skip_items(Unpacker *unpacker, const PackedResponse *response);

/*
 * May a batch have committed, although its CALL failed with this code?  The server words
 * what follows its commit as 40003, but only until the procedure returns.  A lack of
 * memory, a cancel or an internal error can still hit the result on its way out.
 */
extern bool ew_may_follow_commit(const char *sqlstate);

#endif
