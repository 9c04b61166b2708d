/*
 * scanner.h
 *	  Cuts a stream of JSON into values, so that no more than one is in memory.
 */
#ifndef CLI_SCANNER_H
#define CLI_SCANNER_H

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

typedef struct Scanner
{
	/* Set by the caller. */
	FILE *file;
	const char *source; /* its name, for messages */
	bool reads_on;		/* past a string that is too long; otherwise nothing may follow */

	bool
		cut_a_string; /* it was too long for a value, and is given empty; caller resets */
	long newlines;
	char *slice;
	size_t length;
	size_t capacity;
	size_t characters; /* in the slice's strings */
} Scanner;

/* The next character that is no space, or EOF.  It is not taken. */
extern int scanner_peek(Scanner *scanner);

/* Takes the next character if it is this one. */
extern bool scanner_accept(Scanner *scanner, char wanted);

/* The next value, under jansson's flags.  NULL, with the fault reported, on failure. */
extern json_t *scanner_value(Scanner *scanner, size_t flags);

/* Reports that something else should have come next, and returns the exit code. */
extern int scanner_expected(Scanner *scanner, const char *what);
extern void scanner_free(Scanner *scanner);

#endif
