/*
 * watch.c
 *	  One call to watch(): read a batch, and if it is empty, wait and read again.
 */
#include "postgres.h"

#include "storage/ipc.h"

#include "read/consume.h"
#include "read/internal.h"

/* The calling statement's snapshot holds back VACUUM for as long as the call lasts. */
#define LONGEST_CALL SECONDS(5)

/* The revision that the caller named, which is unfinished if a key came with it. */
static int64
named_revision(const EventReader *reader)
{
	return reader->after + (reader->after_key != NULL);
}

/* Returns false if the call must wait no longer. */
static bool
wait_for_more(EventReader *reader, const ReadPoint *point, int64 deadline)
{
	KeyRange hull;

	if (point->standby)
		return replay_await(deadline);
	if (named_revision(reader) > point->head)
		return head_await(point->space, named_revision(reader), deadline);
	hull = keyset_hull(&reader->keys);
	reader->after = watcher_sleep(point->space, &hull, reader->after, deadline);
	return true;
}

static void
check_cursor(EventReader *reader, ReadPoint *point)
{
	if (reader->consumer)
		consume_check_cursor(reader, point);
	else if (reader->starts)
		reader->after = read_cursor_before(point, reader->after + 1);
	else
		read_check_usable(point, named_revision(reader), reader->after);
	reader->starts = false;
}

static bool
read_until(EventReader *reader, int64 deadline, int64 limit)
{
	for (int64 wanted = LATEST;; wanted = 0)
	{
		bool more = false;
		bool last_try;
		ReadPoint point;

		if (watcher_take_hurry())
		{
			wanted = LATEST;
			deadline = 0;
		}
		read_begin(&point, wanted, limit);
		last_try = clock_now() >= deadline;
		reader->rights = read_rights(&reader->keys, Min(reader->after, point.head));
		if (named_revision(reader) <= point.head || last_try)
		{
			check_cursor(reader, &point);
			events_read(reader, &point);
			more = reader->after < point.head || point.behind;
		}
		read_end(&point);

		if (reader->delivered > 0 || more || last_try)
			return more;
		if (!wait_for_more(reader, &point, deadline))
			deadline = 0;
	}
}

/* Returns whether there is more to read at once. */
bool
watch_run(EventReader *reader, const text *prefix, int64 timeout)
{
	Space *space = space_current();
	int64 now = clock_now();
	int64 deadline = now + Min(timeout, LONGEST_CALL);

	volatile bool more = false;

	PG_ENSURE_ERROR_CLEANUP(waiter_end, 0);
	{
		watcher_begin(space, prefix, named_revision(reader));
		pace_rest(deadline);
		more = read_until(reader, deadline, now + LONGEST_CALL);
	}
	PG_END_ENSURE_ERROR_CLEANUP(waiter_end, 0);
	waiter_end(0, 0);
	if (timeout > 0 && reader->delivered > 0 && !more)
		pace_spend(reader->after);

	pg_atomic_fetch_add_u64(&space->events_scanned, reader->scanned);
	pg_atomic_fetch_add_u64(&space->events_delivered, reader->delivered);
	pg_atomic_fetch_add_u64(&space->events_from_memory, reader->from_memory);
	return more;
}
