/*
 * follow.h
 *	  Runs a mirror on behalf of watch, mirror and elect --listen.
 */
#ifndef CLI_FOLLOW_H
#define CLI_FOLLOW_H

#include "command.h"

#define LONG_POLL_OPTION                                                                 \
	{                                                                                    \
		OPT_LONG_POLL, 0, "long-poll", NULL, "wait without LISTEN, as a pooler needs"    \
	}

/* Goes on until a failure or a closed pipe, and returns the exit code. */
extern int follow(const Call *call, const etcdwatch_mirror_config *config,
				  const etcdwatch_mirror_extras *extras);

#endif
