/*
 * keys.h
 *	  The keys and values of the workload, and the numbers that stand for them.
 *
 * Keys are numbered from 1 in byte order; 0 is no key. Every value that a client
 * writes has a number of its own, from which all its bytes follow.
 */
#ifndef ROBUSTNESS_KEYS_H
#define ROBUSTNESS_KEYS_H

#include "packed/codec.h"
#include "process.h"

typedef enum Group
{
	GROUP_BINARY,  /* put keys that are not text, nor are their values */
	GROUP_KV,	   /* plain put keys */
	GROUP_LEASED,  /* put keys with leases */
	GROUP_LOCK,	   /* lock names */
	GROUP_MEMBER,  /* rows with a lease column */
	GROUP_RECEIPT, /* one put key for each client */
	GROUP_ROW,	   /* plain rows */
	GROUP_WIDE,	   /* rows that are written all at once, as a large transaction */
	GROUP_COUNT
} Group;

#define GROUP_SIZE 16
#define WIDE_SIZE 1500
#define KEY_LIMIT (1 + GROUP_WIDE * GROUP_SIZE + WIDE_SIZE)

#define NO_VALUE 0
#define GARBLED_VALUE (-1)
#define MAX_VALUE_SIZE 72000

extern void keys_init(void);
extern PackedBytes text_bytes(const char *text);
extern PackedBytes group_prefix(Group group);
extern int64_t group_start(Group group);
extern int64_t group_end(Group group);
extern Group key_group(int64_t key);
extern const char *key_name(int64_t key);
extern int64_t key_named(const char *name);
extern PackedBytes key_bytes(int64_t key);
extern int64_t key_number(PackedBytes key);
extern const char *key_row_id(int64_t key);
extern bool key_has_prefix(int64_t key, PackedBytes prefix);
extern PackedBytes value_bytes(int64_t key, int64_t value, char *buffer);
extern int64_t value_number(int64_t key, PackedBytes shown);

#endif
