/*
 * rights.c
 *	  Who may read and write which keys.
 *
 * A request is judged twice.  Its whole range must be open to the caller as
 * things stand, so that an empty answer never hides anything.  And each version
 * that it returns must be open by the generation that it belongs to.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/inval.h"
#include "utils/memutils.h"

#include "store/relations.h"

/* Counts requests.  A generation's verdict holds for one. */
static uint64 request = 0;

bool
rights_own_database(void)
{
	return owns_database(MyDatabaseId, GetUserId());
}

static bool
may_select(Oid relid, List *columns)
{
	return role_may_select(GetUserId(), relid, columns);
}

/* Could the caller select all that the table's keys show? */
bool
rights_may_read_table(const TrackedTable *table)
{
	return superuser() || may_select(table->relid, table->visible_columns);
}

/* The caller's widest grant that covers a key of this table, or a plain key; or NULL. */
static PrefixGrant *
find_grant(List *grants, const text *key, Oid relid, bool to_write)
{
	PrefixGrant *widest = NULL;

	for (PrefixGrant *grant = prefixes_covering(grants, key); grant != NULL;
		 grant = (PrefixGrant *) grant->at.outer)
	{
		if (grant->relid == relid && (grant->may_write || !to_write))
			widest = grant;
	}
	return widest;
}

static text *
prefix_end(const Prefixed *item)
{
	return range_of_prefix(item->prefix).high;
}

/*
 * If the caller has the right to the key at "from", move it on to where that
 * right may end, which is NULL at the end of all keys.
 */
static bool
advance(List *tables, List *grants, text **from, bool to_write)
{
	TrackedTable *table = to_write ? NULL : prefixes_covering(tables, *from);
	KeyRange reach = {*from, NULL};

	if (table && may_select(table->relid, table->visible_columns))
		reach.high = prefix_end(&table->at);
	else if (table || !rights_own_database())
	{
		PrefixGrant *grant =
			find_grant(grants, *from, table ? table->relid : InvalidOid, to_write);

		if (grant == NULL)
			return false;
		reach.high = prefix_end(&grant->at);
	}

	if (table)
		range_narrow(&reach, NULL, prefix_end(&table->at));
	else if (!to_write && (table = prefixes_after(tables, *from)) != NULL)
		range_narrow(&reach, NULL, table->at.prefix);
	*from = reach.high;
	return true;
}

/* The first key of the range to which the caller has no right, or NULL. */
static text *
first_denied(const KeyRange *range, List *tables, List *grants, bool to_write)
{
	text *from = range->low;

	while (from && !range_ends_by(range, from))
	{
		CHECK_FOR_INTERRUPTS();
		if (!advance(tables, grants, &from, to_write))
			return from;
	}
	return NULL;
}

/* The part of a range's bound that can be shown. */
static char *
printable(const text *bound)
{
	return pnstrdup(VARDATA_ANY(bound),
					pg_encoding_verifymbstr(GetDatabaseEncoding(), VARDATA_ANY(bound),
											text_size(bound)));
}

/* As rights_to_write(), but without raising. */
bool
rights_may_write(const KeyRange *range)
{
	return superuser() || first_denied(range, NIL, grants_of_caller(), true) == NULL;
}

/* Plain keys alone are judged: nobody can write under a tracked prefix anyway. */
void
rights_to_write(const KeyRange *range)
{
	text *denied;

	if (superuser())
		return;
	denied = first_denied(range, NIL, grants_of_caller(), true);
	if (denied)
		ereport(
			ERROR,
			(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			 errmsg("permission denied to write keys at \"%s\"", printable(denied)),
			 errhint(
				 "The database's owner can allow it with etcdwatch.grant_prefix().")));
}

/*
 * The roles that could select a dropped table were listed one by one, so their
 * members gain nothing: these need not share an exemption from row security.
 */
static void
judge_dropped(Generation *generation)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	ListCell *cell;

	generation->readable = false;
	generation->granted = NIL;
	foreach(cell, generation_callers_readers(generation))
	{
		PrefixGrant *reader = lfirst(cell);

		if (text_size(reader->at.prefix) > 0)
			generation->granted = lappend(generation->granted, reader);
		else if (reader->role == GetUserId())
			generation->readable = true;
	}
	prefixes_link(generation->granted);
	MemoryContextSwitchTo(caller);
}

static bool
may_read_all_of(Generation *generation)
{
	if (generation->judged_in == request)
		return generation->readable;
	generation_load_details(generation);
	if (OidIsValid(generation->relid))
		generation->readable = may_select(generation->relid, generation->columns) &&
							   role_saw_dropped_columns(GetUserId(), generation,
														generation->readers.selectors);
	else
		judge_dropped(generation);
	generation->judged_in = request;
	return generation->readable;
}

/* The caller's widest grant for a key of a generation, after may_read_all_of(). */
static PrefixGrant *
find_grant_in(const ReadRights *rights, const Generation *generation, const text *key)
{
	if (!OidIsValid(generation->relid))
		return find_grant(generation->granted, key, InvalidOid, false);
	if (!role_saw_dropped_columns(GetUserId(), generation, generation->readers.grantees))
		return NULL;
	return find_grant(rights->grants, key, generation->relid, false);
}

/* May the caller read every key of a generation? */
bool
rights_may_read_generation(Generation *generation)
{
	request++;
	return may_read_all_of(generation);
}

static bool
may_read_range_of(const ReadRights *rights, Generation *generation, const KeyRange *range)
{
	PrefixGrant *grant;

	if (!range_within_prefix(range, generation->at.prefix))
		return false;
	if (may_read_all_of(generation))
		return true;
	grant = find_grant_in(rights, generation, range->low);
	return grant && range_within_prefix(range, grant->at.prefix);
}

/*
 * Check a request for a range, at revisions from "since" on.  Call this after
 * reading the head.  The result lasts until the next call, and is for
 * rights_check_version().
 */
ReadRights
rights_to_read(const KeyRange *range, int64 since)
{
	ReadRights rights = {.until = LATEST};
	List *tables;
	int64 open_until = 0;
	text *denied;

	if (superuser())
		return rights;

	request++;
	AcceptInvalidationMessages();
	rights.generations = generations_cached();
	rights.grants = grants_of_caller();

	for (Generation *generation = prefixes_covering(rights.generations, range->low);
		 generation != NULL; generation = (Generation *) generation->at.outer)
	{
		if (generation->ended <= since || !may_read_range_of(&rights, generation, range))
			continue;
		if (generation->ended == LATEST && generation->began <= since)
			return rights;

		/*
		 * Whoever could read a table may see its keys go when it is untracked or
		 * dropped.
		 */
		if (generation->ended != LATEST)
			open_until = Max(open_until, generation->ended);
	}

	tables = tracked_cached();
	rights.check_each = prefixes_overlapping(rights.generations, range) ||
						prefixes_overlapping(tables, range);
	denied = first_denied(range, tables, rights.grants, false);
	if (denied)
		rights.until = open_until;
	if (rights.until == 0)
		ereport(
			ERROR,
			(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			 errmsg("permission denied to read keys at \"%s\"", printable(denied)),
			 errhint("Keys of a tracked table need SELECT on its tracked columns and no "
					 "row security, or a prefix granted by its owner. Other keys need "
					 "a prefix granted by the database's owner.")));
	return rights;
}

/* Loading again helps one who may read the keys now, if the closed stretch is over. */
static void
refuse_version(const ReadRights *rights, const Generation *generation, int64 revision)
{
	bool may_load =
		rights->until == NEVER && !(generation && generation->ended == LATEST);

	ereport(ERROR,
			(may_load ? errcode_revision_gone() : errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			 may_load ? errmsg("history at revision %lld is closed to this role",
							   (long long) revision)
					  : errmsg("permission denied to read keys at revision %lld",
							   (long long) revision),
			 errdetail("The keys at that revision came from a table, columns or a prefix "
					   "that this role may not read."),
			 may_load
				 ? errhint("Load the keys again, and watch from the revision of that "
						   "load.")
				 : 0));
}

/* Check one key, as it stood at a revision. */
void
rights_check_version(const ReadRights *rights, text *key, int64 revision)
{
	Generation *generation;
	bool allowed;

	if (!rights->check_each)
		return;

	generation = prefixes_covering(rights->generations, key);
	while (generation && (revision < generation->began || revision >= generation->ended))
		generation = (Generation *) generation->at.outer;

	if (generation == NULL)
		allowed =
			find_grant(rights->grants, key, InvalidOid, false) || rights_own_database();
	else
		allowed = may_read_all_of(generation) || find_grant_in(rights, generation, key);
	if (!allowed)
		refuse_version(rights, generation, revision);
}
