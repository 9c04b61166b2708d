/*
 * backlog.c
 *	  The spans of rows whose keys have yet to follow a change of their table.
 *
 * A reaper changes them while it holds a writer's lock on the table, and
 * anybody else with its writers locked out.  So no two ever meet on a row here.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "store/relations.h"

static RowSpan
read_span(StoreScan *scan)
{
	return (RowSpan){
		.relid = scan_oid(scan, BACKLOG_TABLE),
		.member = scan_oid(scan, BACKLOG_MEMBER),
		.file = scan_oid(scan, BACKLOG_FILE),
		.first = scan_int(scan, BACKLOG_FIRST),
		.past = scan_int(scan, BACKLOG_PAST),
		.error = scan_is_null(scan, BACKLOG_ERROR)
					 ? NULL
					 : text_to_cstring(scan_text(scan, BACKLOG_ERROR)),
	};
}

/* Scan the spans of one member or, if that is invalid, of all. */
static void
begin_at(StoreScan *scan, Oid relid, Oid member, LOCKMODE mode)
{
	scan_begin(scan, BACKLOG_BY_TABLE, mode, NULL);
	scan_where(scan, 0, BTEqualStrategyNumber, ObjectIdGetDatum(relid));
	if (OidIsValid(member))
		scan_where(scan, 1, BTEqualStrategyNumber, ObjectIdGetDatum(member));
}

static bool
read_first(StoreScan *scan, RowSpan *found)
{
	bool any = scan_next(scan);

	if (any)
		*found = read_span(scan);
	scan_end(scan);
	return any;
}

/* The table's first span, by member and place, that starts no earlier than "from". */
bool
backlog_find(const RowSpan *from, RowSpan *found)
{
	StoreScan scan;

	if (OidIsValid(from->member))
	{
		begin_at(&scan, from->relid, from->member, AccessShareLock);
		scan_where_int(&scan, 2, BTGreaterEqualStrategyNumber, from->first);
		if (read_first(&scan, found))
			return true;
	}
	begin_at(&scan, from->relid, InvalidOid, AccessShareLock);
	scan_where(&scan, 1, BTGreaterStrategyNumber, ObjectIdGetDatum(from->member));
	return read_first(&scan, found);
}

/* All of a table's spans, in order. */
List *
backlog_of(Oid relid)
{
	List *spans = NIL;
	StoreScan scan;

	begin_at(&scan, relid, InvalidOid, AccessShareLock);
	while (scan_next(&scan))
	{
		RowSpan *span = palloc(sizeof(RowSpan));

		*span = read_span(&scan);
		spans = lappend(spans, span);
	}
	scan_end(&scan);
	return spans;
}

/* Does nothing if the span is empty.  It must overlap no other. */
void
backlog_add(RowSpan span)
{
	Row row = {0};

	if (span.first >= span.past)
		return;
	row_set(&row, BACKLOG_TABLE, ObjectIdGetDatum(span.relid));
	row_set(&row, BACKLOG_MEMBER, ObjectIdGetDatum(span.member));
	row_set(&row, BACKLOG_FILE, ObjectIdGetDatum(span.file));
	row_set_int(&row, BACKLOG_FIRST, span.first);
	row_set_int(&row, BACKLOG_PAST, span.past);
	if (span.error)
		row_set_pointer(&row, BACKLOG_ERROR, cstring_to_text(span.error));
	row_insert(BACKLOG, &row);
}

static void
delete_all(StoreScan *scan)
{
	while (scan_next(scan))
		scan_delete(scan);
	scan_end(scan);
}

void
backlog_remove(const RowSpan *span)
{
	StoreScan scan;

	begin_at(&scan, span->relid, span->member, RowExclusiveLock);
	scan_where_int(&scan, 2, BTEqualStrategyNumber, span->first);
	delete_all(&scan);
}

/* Remove the spans of one member or, if that is invalid, of all. */
void
backlog_clear(Oid relid, Oid member)
{
	StoreScan scan;

	begin_at(&scan, relid, member, RowExclusiveLock);
	delete_all(&scan);
}
