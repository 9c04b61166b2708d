/*
 * export.h
 *	  Reads the output of "etcdctl get -w json" and of our own "get --json", key by key.
 */
#ifndef CLI_EXPORT_H
#define CLI_EXPORT_H

#include <etcdwatch.h>

#include "scanner.h"

typedef struct Export
{
	/* Set by the caller.  With scanner.reads_on, a problem does not end the reading. */
	Scanner scanner;
	bool all_may_be_empty;

	/* Takes over the key's and the value's data, which have a zero byte after them. */
	int (*on_kv)(void *arg, etcdwatch_kv *kv);
	void *arg;

	size_t entries;
	size_t problems;
} Export;

/* Returns an exit code, having reported any failure. */
extern int export_read(Export *export);

/* Counts a problem that has been reported, and gives its code unless reading goes on. */
extern int export_problem(Export *export, int code);

#endif
