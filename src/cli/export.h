/*
 * export.h
 *	  Reads what "etcdctl get -w json" wrote, and decides what of it can be imported.
 */
#ifndef CLI_EXPORT_H
#define CLI_EXPORT_H

#include <stdbool.h>
#include <stdio.h>

/* What to do with an entry that cannot be imported as it is. */
typedef enum Remedy
{
	REMEDY_REFUSE,
	REMEDY_SKIP,
	REMEDY_ADAPT /* keep the value as base64; drop the lease */
} Remedy;

typedef struct Export
{
	/* Set by the caller. */
	const char *source; /* its name, for messages */
	Remedy binary_keys;
	Remedy binary_values;
	Remedy leased;
	bool all_may_be_empty;

	/* The result.  Both lists end with NULL. */
	const char **keys;
	const char **values;
	size_t count;
	size_t skipped;
	size_t encoded;
	size_t detached;
} Export;

/* Returns an exit code, having reported any failure.  Free the export either way. */
extern int export_read(Export *export, FILE *file);
extern void export_free(Export *export);

#endif
