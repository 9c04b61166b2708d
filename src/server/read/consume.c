/*
 * consume.c
 *	  Reading for a named consumer.
 *
 * The worker reclaims no revision that a consumer has pending, unless it has
 * first marked that consumer as lost.  So in a snapshot in which it is not,
 * whatever is reclaimed did not concern it, and all that follows is there.
 * That position takes the place of the floor.
 *
 * A stored place is never in doubt after a crash or a failover: the commits up
 * to it reached the WAL before the ack did.
 */
#include "postgres.h"

#include "read/consume.h"

static void
lost_error(const text *name)
{
	ereport(ERROR, (errcode_revision_gone(),
					errmsg("consumer \"%.*s\" has lost its place", KEY_ARGS(name)),
					errdetail("Changes that it had pending were given up."),
					errhint("Load the keys again, and pass the revision of that load to "
							"etcdwatch.consumer_ack().")));
}

/* Judge the cursor of a consumer's reader, which may be ahead of the stored place. */
void
consume_check_cursor(EventReader *reader, ReadPoint *point)
{
	Consumer *consumer = consumer_read(point->snapshot, reader->consumer);

	if (consumer == NULL || consumer->lost)
		lost_error(reader->consumer);

	point->floor = progress_read(point->snapshot).reclaimed;
	if (reader->after < point->floor)
	{
		reader->after = point->floor;
		reader->after_key = NULL;
	}
	else if (place_precedes(&consumer->place, &(Place){reader->after, reader->after_key}))
		read_check_usable(point, reader->after + (reader->after_key != NULL),
						  reader->after);
}

/* Raise unless a consumer may move to this place, which lies ahead of it. */
void
consume_check_ack(const Consumer *consumer, const Place *place)
{
	int64 revision = place->after + (place->after_key != NULL);
	ReadPoint point;

	/* Nothing was held for one that is lost. */
	if (consumer->lost)
		consumers_pause_reclaiming();
	read_begin(&point, revision, NEVER);
	if (!consumer->lost)
		point.floor = 0;
	read_check_usable(&point, revision, place->after);
	read_end(&point);
}
