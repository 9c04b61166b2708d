/*
 * lanes.c
 *	  Queues of expired leases that wait for a reaper.
 *
 * Leases that are likely to share their troubles share a key, such as their
 * table.  Each key has a lane for each stage, and a lane has one reaper at a
 * time.  So a lease waits behind no other table, and a fresh one behind none
 * that has failed.
 *
 * A lane is a list through the entries, and needs no memory.  A reaper leaves
 * its leases at the front until it has finished, so if it is terminated, the
 * next one finds them there.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "shmem/lease_table.h"

/* A lane goes before one of the next stage, unless that has waited so much longer. */
#define STAGE_HANDICAP MILLISECONDS(200)

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is declared here */
#define for_each_lane(lane, schedule)                                                    \
	for (Lane *lane = (Lane *) (schedule)->lanes;                                        \
		 lane < (Lane *) (schedule)->lanes + STAGE_COUNT * LANES_PER_STAGE; lane++)
/* NOLINTEND(bugprone-macro-parentheses) */

static Stage
stage_of(const Schedule *schedule, const Lane *lane)
{
	return (Stage) ((lane - (const Lane *) schedule->lanes) / LANES_PER_STAGE);
}

static bool
is_waiting(const Lane *lane)
{
	return lane->first != 0 && lane->reaper == NULL;
}

/* The key's lane.  If it has none and none is free, it shares one. */
static Lane *
lane_for(Schedule *schedule, uint64 key, Stage stage)
{
	Lane *lanes = schedule->lanes[stage];
	Lane *unused = NULL;

	for (Lane *lane = lanes; lane < lanes + LANES_PER_STAGE; lane++)
	{
		if (lane->first == 0 && lane->reaper == NULL)
			unused = lane;
		else if (lane->key == key)
			return lane;
	}
	if (unused == NULL)
	{
		lanes[key % LANES_PER_STAGE].mixed = true;
		return &lanes[key % LANES_PER_STAGE];
	}
	*unused = (Lane){.key = key, .ready_at = clock_now()};
	return unused;
}

/* The entry of a lease that is in a lane, unlocked. */
static Deadline *
queued_entry(Space *space, int64 id)
{
	Deadline *entry = entry_find(space, id);

	Assert(entry != NULL && entry->queued);
	entry_unlock(entry);
	return entry;
}

/* Put a lease at the end of a lane, if it is still to be ended.  Returns that lane. */
static Lane *
append(Space *space, const DueLease *due, uint64 key, Stage stage, int group_size)
{
	Lane *lane = lane_for(schedule_of(space), key, stage);
	int64 *link = lane->first ? &queued_entry(space, lane->last)->next : &lane->first;
	Deadline *entry = entry_find(space, due->terms.id);

	if (entry && entry->serial == due->terms.serial && !entry->gone && !entry->queued)
	{
		*link = lane->last = entry->id;
		entry->next = 0;
		entry->queued = true;
		entry->trouble = due->trouble;
		entry->group_bits = pg_ceil_log2_32(Min(group_size, MAX_GROUP));
	}
	entry_unlock(entry);
	return lane;
}

/*
 * Queue a claimed lease, to be tried in a group of about this size at most.
 * reapers_wake() must follow.
 */
void
lane_add(Space *space, const DueLease *due, uint64 key, Stage stage, int group_size)
{
	Schedule *schedule = schedule_lock(space, LW_EXCLUSIVE);

	if (schedule->released != space->id && space->id != 0)
		(void) append(space, due, key, stage, group_size);
	LWLockRelease(schedule->lock);
}

/* Returns false if the group is complete without this lease. */
static bool
join_turn(Turn *turn, Deadline *entry, int *room)
{
	if (turn->count == 0)
		turn->abandoned = entry->in_turn;
	*room = Min(*room, 1 << entry->group_bits);
	if (turn->count >= *room || entry->in_turn != turn->abandoned)
		return false;
	entry->in_turn = true;
	turn->leases[turn->count++] = entry_describe(entry);
	return true;
}

/* Fill the turn from the front of its lane.  Leases that were revoked drop out. */
static void
gather(Space *space, Turn *turn)
{
	Lane *lane = turn->lane;
	int64 *link = &lane->first;
	int64 now = lease_clock();
	int room = MAX_GROUP;
	bool more = true;

	while (more && *link != 0)
	{
		Deadline *entry = entry_find(space, *link);

		if (!entry_is_due(entry, now))
		{
			*link = entry->next;
			if (*link == 0 && turn->count > 0)
				lane->last = turn->leases[turn->count - 1].terms.id;
			entry->queued = entry->in_turn = false;
		}
		else if ((more = join_turn(turn, entry, &room)))
			link = &entry->next;
		entry_unlock(entry);
	}
}

static int64
rank(const Schedule *schedule, const Lane *lane)
{
	return lane->ready_at + stage_of(schedule, lane) * STAGE_HANDICAP;
}

/*
 * Take the next group, for which lane_requeue() or lane_finish() must follow.
 * If the turn is left empty, returns when to try again.
 */
int64
lane_take(Space *space, Turn *turn)
{
	Schedule *schedule = schedule_lock(space, LW_EXCLUSIVE);
	int64 now = clock_now();
	int64 next = NEVER;
	Lane *best = NULL;

	for_each_lane(lane, schedule)
	{
		if (!is_waiting(lane))
			continue;
		next = Min(next, lane->ready_at);
		if (lane->ready_at <= now &&
			(best == NULL || rank(schedule, lane) < rank(schedule, best)))
			best = lane;
	}

	turn->count = 0;
	if (best)
	{
		turn->lane = best;
		turn->stage = stage_of(schedule, best);
		turn->mixed = best->mixed;
		gather(space, turn);
		if (turn->count > 0)
			best->reaper = MyProc;
	}
	LWLockRelease(schedule->lock);
	return next;
}

/* Take the group out of its lane.  Returns false if the space has been released. */
static bool
end_turn(Space *space, const Turn *turn)
{
	Lane *lane = turn->lane;

	if (lane->reaper != MyProc)
		return false;
	for (int i = 0; i < turn->count; i++)
	{
		Deadline *entry = entry_find(space, lane->first);

		Assert(entry->id == turn->leases[i].terms.id && entry->in_turn);
		lane->first = entry->next;
		entry->queued = entry->in_turn = false;
		entry->trouble = turn->leases[i].trouble;
		entry_unlock(entry);
	}
	lane->reaper = NULL;
	lane->ready_at = clock_now();
	return true;
}

/* End a turn.  A lease that has not ended is left to its timer. */
void
lane_finish(Space *space, const Turn *turn)
{
	Schedule *schedule = schedule_lock(space, LW_EXCLUSIVE);

	(void) end_turn(space, turn);
	LWLockRelease(schedule->lock);
}

/* End a turn, and queue its leases anew, in a lane that then rests until "not_before". */
void
lane_requeue(Space *space, const Turn *turn, Stage stage, int group_size,
			 int64 not_before)
{
	Schedule *schedule = schedule_lock(space, LW_EXCLUSIVE);
	uint64 key = turn->lane->key;
	int count = end_turn(space, turn) ? turn->count : 0;

	for (int i = 0; i < count; i++)
	{
		Lane *lane = append(space, &turn->leases[i], key, stage, group_size);

		lane->mixed |= turn->mixed;
		lane->ready_at = Max(lane->ready_at, not_before);
	}
	LWLockRelease(schedule->lock);
}

/* Give up this process's turn, if it has one, as it exits.  Cannot fail. */
void
lanes_abandon(Space *space)
{
	Schedule *schedule = schedule_lock(space, LW_EXCLUSIVE);

	for_each_lane(lane, schedule)
	{
		if (lane->reaper == MyProc)
			lane->reaper = NULL;
	}
	LWLockRelease(schedule->lock);
}

/* Since when a lane has had no reaper: any lane, and one of leases in good standing. */
void
lanes_waiting(Space *space, int64 *any, int64 *urgent)
{
	Schedule *schedule = schedule_lock(space, LW_SHARED);

	*any = *urgent = NEVER;
	for_each_lane(lane, schedule)
	{
		if (!is_waiting(lane))
			continue;
		*any = Min(*any, lane->ready_at);
		if (stage_of(schedule, lane) != STAGE_SLOW)
			*urgent = Min(*urgent, lane->ready_at);
	}
	LWLockRelease(schedule->lock);
}
