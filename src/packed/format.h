/*
 * format.h
 *	  The packed form of a batch, which batch_bytes() takes and gives.
 *
 * Numbers are big-endian.  "bytes" is an int32 length and that many bytes; a
 * length of -1 stands for none.  A "list" is an int32 count and that many items.
 *
 * The argument is any number of operations, each a request of its own:
 *
 *	operation	PACKED_GET		span, flags:int8, sort:int8, then as int64 revision,
 *								max_rows, max_bytes, min_mod, max_mod, min_create,
 *								max_create; zero turns each off
 *				PACKED_PUT		key:bytes, value:bytes, lease:int64, flags:int8
 *				PACKED_DELETE	span, flags:int8
 *				PACKED_TXN		list of compare, list of operation, list of operation
 *	span		key:bytes, end:bytes.  Without an end it is that key alone, and with
 *				an empty one all keys from there on.
 *	compare		span, field:int8, relation:int8, then bytes for PACKED_VALUE and
 *				an int64 for any other field
 *
 * The result has one answer for each request:
 *
 *	answer		PACKED_WROTE or PACKED_READ, and a response
 *				PACKED_BUSY
 *				PACKED_FAILED, sqlstate:bytes, message:bytes
 *	response	the operation's kind:int8, revision:int64, count:int64, flag:int8, and
 *				a list: of response for a txn, and otherwise of entry
 *	entry		key:bytes, value:bytes, then as int64 create_revision, mod_revision,
 *				version, lease
 *
 * A response's revision is the store's when the operation was done: the request's
 * own from its first change on.  "count" is the keys in the span of a get with
 * PACKED_COUNT, or those that a delete removed.  "flag" says that a get left rows
 * out, or that the compares of a txn held.  The entries of a put or a delete are
 * those that it replaced, if PACKED_PREVIOUS asked for them.
 */
#ifndef ETCDWATCH_PACKED_FORMAT_H
#define ETCDWATCH_PACKED_FORMAT_H

typedef enum PackedKind
{
	PACKED_GET = 'g',
	PACKED_PUT = 'p',
	PACKED_DELETE = 'd',
	PACKED_TXN = 't'
} PackedKind;

typedef enum PackedFlag
{
	/* of a get */
	PACKED_KEYS_ONLY = 1 << 0,
	PACKED_COUNT = 1 << 1,
	PACKED_NO_ROWS = 1 << 2,
	PACKED_DESCENDING = 1 << 3,
	/* of a put; the first also of a delete */
	PACKED_PREVIOUS = 1 << 4,
	PACKED_KEEP_VALUE = 1 << 5,
	PACKED_KEEP_LEASE = 1 << 6
} PackedFlag;

/* What a get sorts by, or a compare looks at.  A compare cannot use the key. */
typedef enum PackedField
{
	PACKED_KEY,
	PACKED_VERSION,
	PACKED_CREATE_REVISION,
	PACKED_MOD_REVISION,
	PACKED_VALUE,
	PACKED_LEASE
} PackedField;

/* The stored side is on the left. */
typedef enum PackedRelation
{
	PACKED_EQUAL = '=',
	PACKED_NOT_EQUAL = '!',
	PACKED_LESS = '<',
	PACKED_GREATER = '>'
} PackedRelation;

typedef enum PackedStatus
{
	PACKED_WROTE = 'w', /* it changed keys, and the response's revision is its own */
	PACKED_READ = 'r',	/* it changed nothing */
	PACKED_BUSY = 'b',	/* it did nothing: send it again, alone */
	PACKED_FAILED = 'f' /* it did nothing */
} PackedStatus;

#define PACKED_MAX_REQUESTS 1000
#define PACKED_MAX_DEPTH 128

#endif
