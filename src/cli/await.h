/*
 * await.h
 *	  Waits for the library, for a signal, or for the output's reader to go.
 */
#ifndef CLI_AWAIT_H
#define CLI_AWAIT_H

#include <stdbool.h>

/* From now on, signals that would end or suspend the process are await_work's. */
extern bool catch_signals(void);

/*
 * Returns 0 when fd is readable.  Otherwise returns a caught signal, or SIGPIPE if the
 * output is watched and its pipe has been closed.
 */
extern int await_work(int fd, bool watch_output);

extern int exit_code_of_signal(int signal_number);

#endif
