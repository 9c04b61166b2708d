/*
 * notify.c
 *	  Announces the head with NOTIFY.
 *
 * NOTIFY holds a lock of the whole cluster while it commits, so no writer sends
 * one.  The worker does, in a transaction that waits for no flush and no
 * standby.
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

/* Events read for one announcement, and before some are skipped. */
#define EVENTS_AT_ONCE 10000
#define EVENTS_IN_A_ROW 1000

typedef struct Announcement
{
	uint64 number;
	List *channels;
	char *payload;
	bool sent;
	int64 after; /* how far subscriptions have been matched */
	text *after_key;
} Announcement;

/* A channel that has been notified is passed by, and so are all that cover it. */
static void
notify_subscribers(int64 revision, const Event *event, const Version *prev, void *arg)
{
	Announcement *announcement = arg;

	for (Channel *channel = prefixes_covering(announcement->channels, event->key);
		 channel != NULL && channel->notified_in != announcement->number;
		 channel = (Channel *) channel->at.outer)
	{
		channel->notified_in = announcement->number;
		Async_Notify(channel->name, announcement->payload);
	}
}

/* The highest key below this one, which must not be empty. */
static text *
key_predecessor(const text *key)
{
	text *before = palloc(VARHDRSZ + MAX_KEY_BYTES);
	uint8 *bytes = (uint8 *) VARDATA(before);
	int size = text_size(key);

	text_set(before, key, MAX_KEY_BYTES);
	if (bytes[size - 1] == 0)
		SET_VARSIZE(before, VARHDRSZ + size - 1);
	else
	{
		bytes[size - 1]--;
		memset(bytes + size, PG_UINT8_MAX, MAX_KEY_BYTES - size);
		SET_VARSIZE(before, VARHDRSZ + MAX_KEY_BYTES);
	}
	return before;
}

/*
 * The reader has stopped inside a revision.  Before the next prefix, whatever
 * covers a key also covered the last one, so a large revision need not be read
 * through before later ones are announced.
 */
static void
skip_to_next_prefix(EventReader *reader, List *channels)
{
	Channel *next = prefixes_after(channels, reader->after_key);

	reader->after_key = next ? key_predecessor(next->at.prefix) : NULL;
	if (next == NULL)
		reader->after++;
}

static void
match_subscriptions(Announcement *announcement, const ReadPoint *point)
{
	Space *space = point->space;
	KeyRange everything = {cstring_to_text(""), NULL};
	EventReader reader = {
		.keys = {&everything, 1},
		.max_events = EVENTS_IN_A_ROW,
		.max_bytes = NO_LIMIT,
		.split = true,
		.keys_only = true,
		.rights.until = LATEST,
		.deliver = notify_subscribers,
		.arg = announcement,
		.after = space->announced,
		.after_key = space->announced_partly ? &space->announced_key.value : NULL,
	};
	ListCell *cell;

	if (reader.after >= Max(point->floor, point->epoch))
	{
		while (reader.after < point->head && reader.delivered < EVENTS_AT_ONCE)
		{
			events_read(&reader, point);
			if (reader.after_key)
				skip_to_next_prefix(&reader, announcement->channels);
		}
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

	/* Even a read can write WAL, for a hint bit or by pruning a page. */
	setting_for_transaction("synchronous_commit", "off");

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
	static uint64 count = 0;
	Announcement announcement = {.number = ++count};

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
