/*
 * arguments.h
 *	  Reads the command line.  Whatever is wrong with it ends the process.
 */
#ifndef CLI_ARGUMENTS_H
#define CLI_ARGUMENTS_H

#include "command.h"

/*
 * False if help or the version was asked for, and has been printed.  "lengths" has those
 * of words that may hold zero bytes, or is NULL.  The caller frees call->arguments.
 */
extern bool parse_call(Call *call, int argc, char **argv, const size_t *lengths);

/* Each gives 0 for a NULL text.  "what" names the text in a message. */
extern int64_t parse_number(const Call *call, const char *text, const char *what);
extern int64_t parse_lease(const Call *call, const char *text, const char *what);
extern int64_t parse_duration_ms(const Call *call, const char *text, const char *what);

/* The index of the text among the choices, which end with NULL.  Case is ignored. */
extern int parse_choice(const Call *call, OptionId id, const char *const *choices);

/* KEY [RANGE_END], with --prefix or --from-key. */
extern etcdwatch_span parse_span(const Call *call);

/* The same, or several prefixes.  The caller frees the list. */
extern etcdwatch_span *parse_spans(const Call *call, size_t *count);
extern etcdwatch_keys keys_of_span(const etcdwatch_span *span);
extern void refuse_together(const Call *call, OptionId one, OptionId other);

#define PREFIX_OPTION                                                                    \
	{                                                                                    \
		OPT_PREFIX, 0, "prefix", NULL, "every key that begins with KEY"                  \
	}
#define FROM_KEY_OPTION                                                                  \
	{                                                                                    \
		OPT_FROM_KEY, 0, "from-key", NULL, "KEY and every key after it"                  \
	}

#endif
