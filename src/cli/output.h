/*
 * output.h
 *	  Standard output, as etcdctl's lines or as JSON.
 *
 * Functions that return int return an exit code, which is not 0 once output has failed.
 */
#ifndef CLI_OUTPUT_H
#define CLI_OUTPUT_H

#include <jansson.h>

#include "command.h"

extern void output_open(void);
extern int output_flush(void);

/* Notices a closed pipe without writing to it. */
extern int output_probe(void);

/* Gives the final exit code.  A closed pipe is no failure. */
extern int output_close(int code);

/* Takes over the object; NULL is a failure to build it. */
extern int print_json(json_t *object);

/* The object under --json, and otherwise the text, as a line. */
extern int print_result(const Call *call, json_t *object, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Text as it is, with no end of line. */
extern int print_raw(const char *text);

/* Like print_json, with no end of line. */
extern int print_json_piece(json_t *value);

/* A key or a value on a line of its own, as --hex says. */
extern int print_bytes(const Call *call, etcdwatch_bytes bytes);

/* These suit the library's callbacks, with the call as their argument. */
extern int print_kv(void *arg, const etcdwatch_kv *kv);
extern int print_event(void *arg, const etcdwatch_kv *event);
extern int print_progress(void *arg, int64_t revision);
extern int print_row(void *arg, const etcdwatch_field *fields, int count);

#endif
