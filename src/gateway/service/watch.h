/*
 * watch.h
 *	  A stream of the Watch service.  watch.c takes its requests, and watch_send.c gives
 *	  its responses.
 */
#ifndef GATEWAY_WATCH_H
#define GATEWAY_WATCH_H

#include <uthash.h>

#include "database/watcher.h"
#include "service/call.h"

/* For a response that concerns no one watcher. */
#define NO_WATCH_ID (-1)

typedef enum WatchOption
{
	WATCH_NO_PUT = 1 << 0,
	WATCH_NO_DELETE = 1 << 1,
	WATCH_PREVIOUS = 1 << 2,
	WATCH_ENCODINGS =
		1 << 3, /* the ways in which those above can shape a list of events */
	WATCH_FRAGMENT = 1 << 4,
	WATCH_PROGRESS = 1 << 5
} WatchOption;

/* One watcher, as its client knows it. */
typedef struct Watch
{
	int64_t id;
	UT_hash_handle hh;
	struct WatchStream *stream;
	Watcher *watcher;
	int options;
	int64_t start;
	bool is_quiet; /* it has had no events since the last notification of progress */
	bool is_resting;
	TAILQ_ENTRY(Watch) among_resting;
} Watch;

typedef struct WatchStream
{
	Call *call;
	bool is_half_closed;
	Watch *watches; /* by id */
	int64_t next_id;
	TAILQ_HEAD(, WatchStep) steps; /* the requests that have not been answered */
	TAILQ_HEAD(, Watch) resting;
	size_t backlog;	  /* as it was last counted in the total */
	int64_t reported; /* the highest revision of a response with events */

	Expectation progress;
	size_t progress_requests; /* that wait for it */
	struct event *notifier;
} WatchStream;

/* watch_send.c */

extern void watch_send_created(WatchStream *stream, int64_t id, int64_t revision);
extern void watch_send_progress(WatchStream *stream, int64_t id, int64_t revision);
extern void watch_send_events(Watch *watch, const Delivery *delivery);

/* With a reason, or a compacted revision, or neither. */
extern void watch_send_canceled(WatchStream *stream, int64_t id, const char *reason,
								int64_t compact_revision);

/* A refusal in the long form that clients search for.  It lasts until the next call. */
extern const char *watch_reason(Refusal refusal);

#endif
