/*
 * child.h
 *	  Programs that run as children of this process. A pid of 0 is one that has gone.
 */
#ifndef ROBUSTNESS_CHILD_H
#define ROBUSTNESS_CHILD_H

#include <sys/types.h>

#include "process.h"

/* Starts a program from PATH, and appends its output to the log. */
extern pid_t child_start(const char *log, const char *const arguments[]);

/* Does not wait. The wait status may be NULL. */
extern bool child_has_exited(pid_t *child, int *status);

/* Sends the signal, unless that is 0, and gives the wait status. */
extern int child_stop(pid_t *child, int signal);

#endif
