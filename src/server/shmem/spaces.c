/*
 * spaces.c
 *	  Gives each database's key space its shared state.
 *
 * A space belongs to one extension OID, so that a transaction can drop the
 * extension, create it anew, and still roll back.  A released slot serves only
 * the same database again, until that is dropped: a backend that still points
 * to it can then never see another database's events.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "utils/syscache.h"

#include "shmem/internal.h"

static Space *attached = NULL;

static Space *
find_locked(Oid extension)
{
	for_each_space(space)
	{
		if (space->id != 0 && space->database == MyDatabaseId &&
			space->extension == extension)
			return space;
	}
	return NULL;
}

static Space *
find_free_locked(void)
{
	Space *unowned = NULL;

	for_each_space(space)
	{
		/* A standby replays DROP EXTENSION unseen, so it may take over its own. */
		bool unused = space->id == 0 || RecoveryInProgress();

		if (space->worker != NULL)
			continue;
		if (space->database == MyDatabaseId && unused)
			return space;
		if (space->database == InvalidOid && unowned == NULL)
			unowned = space;
	}
	return unowned;
}

static void
initialize(Space *space, Oid extension)
{
	memset(space, 0, sizeof(Space));
	space->id = ++shared->last_space_id;
	space->database = MyDatabaseId;
	space->extension = extension;
	space->due = NEVER;
	dlist_init(&space->in_flight);
	pg_atomic_init_u64(&space->epoch, 0);
	pg_atomic_init_u64(&space->head, 0);
	pg_atomic_init_u64(&space->committed, 0);
	pg_atomic_init_u64(&space->floor, 0);
	pg_atomic_init_u64(&space->outdated, 0);
	pg_atomic_init_u64(&space->superseded, 0);
	pg_atomic_init_u32(&space->leases, 0);
	pg_atomic_init_u32(&space->claimed_leases, 0);
	pg_atomic_init_u64(&space->commits, 0);
	pg_atomic_init_u64(&space->expiries, 0);
	pg_atomic_init_u64(&space->revisions_gone, 0);
	pg_atomic_init_u64(&space->events_scanned, 0);
	pg_atomic_init_u64(&space->events_delivered, 0);
	pg_atomic_init_u64(&space->events_from_memory, 0);
}

/* This database's space for an installation, or NULL. */
Space *
space_find(Oid extension)
{
	Space *space;

	LWLockAcquire(shared->lock, LW_SHARED);
	space = find_locked(extension);
	LWLockRelease(shared->lock);
	return space;
}

static void
release(Space *space, bool database_gone)
{
	/* Until its id is cleared, nobody else can take the slot. */
	if (space->id != 0)
		leases_release(space);

	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	space->id = 0;
	if (database_gone)
		space->database = InvalidOid;
	wake_later(space->worker);
	wake_later(shared->launcher);
	reapers_wake_locked(NULL);
	unlock_and_wake();
}

/* Forget a dropped extension or, if none is given, a dropped database. */
void
space_release(Oid database, Oid extension)
{
	for_each_space(space)
	{
		if (space->database == database &&
			(!OidIsValid(extension) || space->extension == extension))
			release(space, !OidIsValid(extension));
	}
}

/* A standby replays DROP DATABASE unseen. */
static void
release_dropped_databases(void)
{
	for_each_space(space)
	{
		Oid database = space->database;

		if (OidIsValid(database) &&
			!SearchSysCacheExists1(DATABASEOID, ObjectIdGetDatum(database)))
			space_release(database, InvalidOid);
	}
}

static Space *
find_or_make(Oid extension)
{
	Space *space;

	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	space = find_locked(extension);
	if (space == NULL && (space = find_free_locked()) != NULL)
		initialize(space, extension);
	LWLockRelease(shared->lock);
	return space;
}

/* This database's space, which is made if need be. */
Space *
space_attach(Oid extension)
{
	if (attached && attached->id != 0 && attached->extension == extension)
		return attached;

	if ((attached = find_or_make(extension)) == NULL)
		release_dropped_databases();
	if (attached == NULL && (attached = find_or_make(extension)) == NULL)
		ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
						errmsg("too many databases use etcdwatch"),
						errhint("Increase etcdwatch.max_databases.")));
	return attached;
}

/* Close the space until its next use, which then begins an epoch. */
void
space_mark_restoring(Space *space)
{
	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	space->phase = SPACE_RESTORING;
	space->restores++;
	LWLockRelease(shared->lock);
}

/* The transaction that created the extension has committed: workers can see it. */
void
space_mark_committed(Space *space)
{
	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	space->uncommitted = false;
	space->due = NEVER;
	space->not_before = 0;
	worker_request_locked(space, clock_now());
	unlock_and_wake();
}

/* For ereport(), in place of errcode(ERRCODE_REVISION_GONE): also counts the error. */
int
errcode_revision_gone(void)
{
	if (attached)
		pg_atomic_fetch_add_u64(&attached->revisions_gone, 1);
	return errcode(ERRCODE_REVISION_GONE);
}
