/*
 * deadline.h
 *	  --command-timeout.
 */
#ifndef CLI_DEADLINE_H
#define CLI_DEADLINE_H

#include "command.h"

/*
 * Starts the time anew.  When it is up, the client's call is cancelled and the process
 * ends.  The default applies without the option, and 0 is no limit.
 */
extern void deadline_start(const Call *call, int64_t default_ms);
extern void deadline_stop(void);

#endif
