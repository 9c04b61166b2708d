/*
 * keys.h
 *	  The keys and values of the workload, and the numbers that stand for them.
 *
 * Keys are numbered from 1 in byte order; 0 is no key. Every value that a client
 * writes has a number of its own, from which its whole text follows.
 */
#ifndef ROBUSTNESS_KEYS_H
#define ROBUSTNESS_KEYS_H

#include "process.h"

typedef enum Group
{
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
extern const char *group_prefix(Group group);
extern int64_t group_start(Group group);
extern int64_t group_end(Group group);
extern Group key_group(int64_t key);
extern const char *key_name(int64_t key);
extern const char *key_row_id(int64_t key);
extern int64_t key_number(const char *name);
extern char *value_text(int64_t key, int64_t value, char *buffer);
extern int64_t value_number(int64_t key, const char *text);

#endif
