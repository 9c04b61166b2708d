/*
 * child.h
 *	  Runs the user's command.  No shell is involved, and data goes in the environment.
 */
#ifndef CLI_CHILD_H
#define CLI_CHILD_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* A list of these ends with a NULL name.  With neither text nor number, it is unset. */
typedef struct Variable
{
	const char *name;
	const char *text;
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
