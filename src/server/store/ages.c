/*
 * ages.c
 *	  When a commit was made, if the clock was not always right.
 *
 * A commit's time is wrong if it lies in the future, or before that of an
 * earlier commit.  Such a commit counts as made with a later one whose time is
 * credible.  So a wrong clock neither stops history from aging, nor ages it
 * at once.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/timestamp.h"

#include "store/aging.h"

static bool
is_credible(TimestampTz time, TimestampTz earliest, TimestampTz now)
{
	return time >= earliest && time <= now + CLOCK_TOLERANCE;
}

/*
 * A time, not in the future, by which the commit had been made.  "earliest" is
 * the time of a commit before it, or zero.
 */
TimestampTz
commit_made_by(Snapshot snapshot, const Commit *commit, TimestampTz earliest)
{
	TimestampTz now = GetCurrentTimestamp();
	int64 low = commit->revision; /* its time is wrong */
	int64 high;
	Commit later;

	if (!is_credible(earliest, 0, now))
		earliest = 0;
	if (is_credible(commit->time, earliest, now))
		return Min(commit->time, now);

	later = commit_as_of(snapshot, LATEST);
	if (!is_credible(later.time, earliest, now))
		return Min(Max(commit->time, earliest), now);

	/* Search for a commit at which the clock had just been set right. */
	for (high = later.revision; high - low > 1;)
	{
		int64 middle = low + (high - low) / 2;
		Commit probe;

		CHECK_FOR_INTERRUPTS();
		if (!commit_find(snapshot, middle - 1, high - 1, ForwardScanDirection, &probe))
			high = middle;
		else if (is_credible(probe.time, earliest, now))
		{
			later = probe;
			high = middle;
		}
		else
			low = probe.revision;
	}
	return Min(later.time, now);
}
