/*
 * notify.c
 *	  Announces the head with NOTIFY.
 *
 * NOTIFY holds a lock of the whole cluster while it commits, so no writer sends
 * one.  The worker does, in a transaction that writes nothing and so waits for
 * no flush.
 */
#include "postgres.h"

#include "commands/async.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "worker/worker.h"

/*
 * A listener that does not read keeps the queue from draining.  Leave the rest
 * to users.
 */
#define MAX_QUEUE_USAGE 0.1

#define BLOCKED_PAUSE MILLISECONDS(250)
#define EVENTS_AT_ONCE 10000

typedef struct Announcement
{
	List *channels;
	char *payload;
	bool sent;
	int64 after; /* how far subscriptions have been matched */
	text *after_key;
} Announcement;

static void
notify_subscribers(int64 revision, const Event *event, const text *prev_value, void *arg)
{
	Announcement *announcement = arg;

	for (Channel *channel = prefixes_covering(announcement->channels, event->key);
		 channel != NULL; channel = (Channel *) channel->at.outer)
		Async_Notify(channel->name, announcement->payload);
}

static void
match_subscriptions(Announcement *announcement, const ReadPoint *point)
{
	Space *space = point->space;
	EventReader reader = {
		.range = {cstring_to_text(""), NULL},
		.max_events = EVENTS_AT_ONCE,
		.max_bytes = NEVER,
		.split = true,
		.keys_only = true,
		.rights.until = NEVER,
		.deliver = notify_subscribers,
		.arg = announcement,
		.after = space->announced,
		.after_key = space->announced_partly ? &space->announced_key.value : NULL,
	};
	ListCell *cell;

	if (reader.after >= Max(point->floor, point->epoch))
	{
		events_read(&reader, point);
		announcement->after = reader.after;
		announcement->after_key = text_copy(reader.after_key);
		return;
	}

	/* What changed since the last announcement is not known. */
	foreach(cell, announcement->channels)
		Async_Notify(((Channel *) lfirst(cell))->name, announcement->payload);
}

static void
announce(Space *space, void *arg)
{
	Announcement *announcement = arg;
	ReadPoint point;

	if (DatumGetFloat8(OidFunctionCall0(F_PG_NOTIFICATION_QUEUE_USAGE)) > MAX_QUEUE_USAGE)
		return;

	read_begin(&point, 0, NEVER);
	AcceptInvalidationMessages();
	announcement->channels = channels_cached();
	announcement->payload = psprintf("%lld", (long long) point.head);
	announcement->after = point.head;
	announcement->sent = true;

	Async_Notify(EXTENSION_NAME, announcement->payload);
	if (announcement->channels != NIL)
		match_subscriptions(announcement, &point);
	read_end(&point);
}

static void
remember(Space *space, const Announcement *announcement)
{
	space->announced = announcement->after;
	space->announced_partly = announcement->after_key != NULL;
	if (announcement->after_key)
		text_set(&space->announced_key.value, announcement->after_key, MAX_KEY_BYTES);
}

int64
notify_job(Space *space)
{
	static int64 not_before = 0;
	Announcement announcement = {0};

	if (atomic_revision(&space->head) <= space->announced)
		return NEVER;
	if (clock_now() < not_before)
		return not_before;

	/* A user's transaction that has sent NOTIFY may be stalled in its commit. */
	if (!worker_run_unless_locked(space, announce, &announcement) || !announcement.sent)
		return not_before = clock_after(BLOCKED_PAUSE);
	remember(space, &announcement);
	return not_before = clock_after(NOTIFY_INTERVAL);
}
