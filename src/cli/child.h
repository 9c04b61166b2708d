/*
 * child.h
 *	  Runs the user's command.  No shell is involved, and data goes in the environment.
 */
#ifndef CLI_CHILD_H
#define CLI_CHILD_H

#include <etcdwatch.h>
#include <sys/types.h>

/*
 * A list of these ends with a NULL name.  With neither bytes nor number, it is unset.
 * Bytes with a zero among them go in base64 to a variable whose name ends in _BASE64.
 */
typedef struct Variable
{
	const char *name;
	etcdwatch_bytes bytes;
	int64_t number;
} Variable;

/* Waits for the command, and returns its exit code. */
extern int child_run(char **program, const Variable *variables);

/* Starts it in a process group of its own, named by the result; -1 on failure. */
extern pid_t child_start(char **program, const Variable *variables);

/* After a SIGCHLD: true, with the exit code, if the command has ended. */
extern bool child_has_ended(pid_t child, int *code);

extern void child_signal(pid_t child, int signal_number);

/* Ends the whole group: asks first, and kills what is left after the grace. */
extern void child_stop(pid_t child, int grace_ms);

#endif
