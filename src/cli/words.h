/*
 * words.h
 *	  Takes a line of a txn apart, with etcdctl's quoting.
 */
#ifndef CLI_WORDS_H
#define CLI_WORDS_H

#include <etcdwatch.h>

/*
 * Takes the word at *rest, and moves that past it.  A word is in double quotes with Go's
 * escapes, or in single quotes with none, or ends at a space.  It is decoded in place,
 * and has a zero byte after it.  NULL data, with the fault reported, if it is malformed.
 */
extern etcdwatch_bytes take_word(char **rest);

/* Passes spaces, and returns what comes next. */
extern char skip_spaces(char **rest);

/* Reads the likes of: mod("key") > "0".  False, with the fault reported, otherwise. */
extern bool parse_compare(char *line, etcdwatch_compare *compare);

#endif
