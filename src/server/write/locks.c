/*
 * locks.c
 *	  Takes and releases locks.
 *
 * A lock is a leased plain key whose row also has a token.  The token is drawn
 * from the revision counter after the row is won, so it is higher than that of
 * every earlier holder, in this epoch or another.
 */
#include "postgres.h"

#include "write/internal.h"

static void
write_value(const LockRequest *request)
{
	capture_plain(request->name, request->value, request->lease);
	commit_require_flush();
}

/* These two return ROW_ABSENT if the row has changed under them. */
static Probe
take_free_lock(Space *space, LockRequest *request, PlainKey *plain)
{
	if (!plain_try_insert(plain, request->lease))
		return ROW_ABSENT;
	key_refuse_if_tracked(request->name);
	request->token = head_draw(space, 0);
	plain_return_to(plain, plain->row);
	Assert(request->token > atomic_revision(&space->epoch));
	plain_update(plain, request->lease, request->token);
	write_value(request);
	return ROW_FOUND;
}

static Probe
ask_again(LockRequest *request, PlainKey *plain)
{
	Probe probe = ROW_FOUND;
	Version version;

	if (!key_peek(request->name, &version) ||
		key_compare(pg_detoast_datum_packed(version.event.value), request->value) != 0)
	{
		probe = plain_lock(plain, false);
		if (probe == ROW_FOUND)
			write_value(request);
	}
	if (probe == ROW_FOUND)
		request->token = plain->token;
	return probe;
}

/* Take the lock if it is free and nobody is ahead in line.  Never waits. */
void
lock_attempt(Space *space, LockRequest *request)
{
	LeaseVisit lease = lease_require(space, request->lease);
	bool my_turn = queue_is_my_turn(space, request->name);
	PlainKey plain;
	Probe probe;

	plain_open(&plain, request->name, RowExclusiveLock);
	do
	{
		probe = plain_probe(&plain, false);
		if (probe == ROW_FOUND && plain.token == 0)
			ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
							errmsg("key \"%.*s\" exists, and is not a lock",
								   KEY_ARGS(request->name)),
							errhint("Choose another name, or delete the key.")));
		if (probe == ROW_FOUND && plain.lease == request->lease)
			probe = ask_again(request, &plain);
		else if (probe == ROW_ABSENT && my_turn)
			probe = take_free_lock(space, request, &plain);
		else
			break;
	} while (probe == ROW_ABSENT);
	plain_close(&plain);

	request->in_doubt = probe == ROW_BUSY && my_turn;
	request->lease_left = lease.deadline - lease.now;
}

static bool
is_held_by(const PlainKey *plain, void *lease)
{
	return plain->token != 0 && plain->lease == *(int64 *) lease;
}

/* Returns whether that lease held the lock. */
bool
lock_release(Space *space, text *name, int64 lease)
{
	LeaseVisit visit = {.terms.id = lease};
	PlainKey plain;
	bool held;

	if (lease_visit(space, &visit) == LEASE_GONE)
		return false;
	lease_check_owner(&visit.terms);

	/* Look first, so as not to wait for a transaction of some other holder's. */
	if (!plain_read(NULL, name, &plain) || plain.lease != lease)
		return false;

	plain_open(&plain, name, RowExclusiveLock);
	held = plain_claim(&plain, true, is_held_by, &lease) == ROW_FOUND;
	if (held)
	{
		key_delete_locked(&plain);
		(void) guard_await_fenced(&plain, true);
	}
	plain_close(&plain);
	return held;
}
