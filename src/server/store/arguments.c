/*
 * arguments.c
 *	  Keeps what track() was told in the arguments of the table's row trigger.
 *
 * That is part of the schema, so any dump that has the trigger can bring the
 * tracking back.  Each argument is name=value, for a column of the table's entry.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/pg_trigger.h"
#include "libpq/pqformat.h"
#include "nodes/value.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"

#include "store/relations.h"

static bool
is_argument(int column)
{
	return column != TRACKED_TABLE && column != TRACKED_BACKLOG_PAGES;
}

static TupleDesc
entry_descriptor(void)
{
	Relation rel = store_open(TRACKED_TABLES, AccessShareLock);
	TupleDesc descriptor = CreateTupleDescCopy(RelationGetDescr(rel));

	table_close(rel, NoLock);
	return descriptor;
}

/* As pg_trigger has them: each ends in a zero byte. */
static bytea *
print_arguments(const Row *entry, int *count)
{
	TupleDesc descriptor = entry_descriptor();
	StringInfoData all;

	*count = 0;
	pq_begintypsend(&all);
	for (int i = 0; i < descriptor->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(descriptor, i);

		if (!is_argument(i) || !entry->set[i])
			continue;
		appendStringInfo(&all, "%s=%s", NameStr(column->attname),
						 field_print(column->atttypid, entry->values[i]));
		appendStringInfoChar(&all, '\0');
		++*count;
	}
	return pq_endtypsend(&all);
}

static void
rewrite_trigger(Relation catalog, HeapTuple trigger, const Row *entry)
{
	int columns[] = {Anum_pg_trigger_tgnargs, Anum_pg_trigger_tgargs};
	bool nulls[] = {false, false};
	int count;
	bytea *arguments = print_arguments(entry, &count);
	Datum values[] = {Int16GetDatum(count), PointerGetDatum(arguments)};
	bool isnull;
	Datum old =
		heap_getattr(trigger, Anum_pg_trigger_tgargs, RelationGetDescr(catalog), &isnull);

	if (key_compare(DatumGetByteaPP(old), arguments) == 0)
		return;
	CatalogTupleUpdate(catalog, &trigger->t_self,
					   heap_modify_tuple_by_cols(trigger, RelationGetDescr(catalog),
												 lengthof(columns), columns, values,
												 nulls));
	CacheInvalidateRelcacheByRelid(((Form_pg_trigger) GETSTRUCT(trigger))->tgrelid);
}

/* Does nothing if the table has no trigger yet.  No reader of the table is held up. */
void
arguments_write(const Row *entry)
{
	Relation catalog;
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple trigger;

	if (store_catalog() == CATALOG_1_0)
		return;

	ScanKeyInit(&keys[0], Anum_pg_trigger_tgrelid, BTEqualStrategyNumber, F_OIDEQ,
				entry->values[TRACKED_TABLE]);
	ScanKeyInit(&keys[1], Anum_pg_trigger_tgname, BTEqualStrategyNumber, F_NAMEEQ,
				CStringGetDatum(ROW_TRIGGER_NAME));
	catalog = table_open(TriggerRelationId, RowExclusiveLock);
	scan = systable_beginscan(catalog, TriggerRelidNameIndexId, true, NULL, 2, keys);
	trigger = systable_getnext(scan);
	if (trigger &&
		((Form_pg_trigger) GETSTRUCT(trigger))->tgfoid == store_capture_function())
		rewrite_trigger(catalog, trigger, entry);
	systable_endscan(scan);
	table_close(catalog, RowExclusiveLock);
	CommandCounterIncrement();
}

static void
parse_argument(TupleTableSlot *entry, char *argument)
{
	for (int i = 0; i < entry->tts_tupleDescriptor->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(entry->tts_tupleDescriptor, i);
		size_t length = strlen(NameStr(column->attname));

		if (is_argument(i) && strncmp(argument, NameStr(column->attname), length) == 0 &&
			argument[length] == '=')
		{
			entry->tts_isnull[i] = !field_parse(column->atttypid, argument + length + 1,
												&entry->tts_values[i]);
			return;
		}
	}
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("unrecognized argument \"%s\" of an etcdwatch trigger", argument),
			 errhint("Call etcdwatch.track(), which creates the triggers.")));
}

/* The entry that the arguments of a CREATE TRIGGER describe. */
TupleTableSlot *
arguments_parse(Oid relid, List *arguments)
{
	TupleTableSlot *entry = MakeSingleTupleTableSlot(entry_descriptor(), &TTSOpsVirtual);
	ListCell *cell;

	ExecStoreAllNullTuple(entry);
	entry->tts_values[TRACKED_TABLE] = ObjectIdGetDatum(relid);
	entry->tts_isnull[TRACKED_TABLE] = false;
	foreach(cell, arguments)
		parse_argument(entry, strVal(lfirst(cell)));

	if (entry->tts_isnull[TRACKED_PREFIX] || entry->tts_isnull[TRACKED_COLUMNS] ||
		entry->tts_isnull[TRACKED_KEY])
		ereport(
			ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg(
				 "an etcdwatch trigger needs the arguments prefix, columns and key_columns"),
			 errhint("Call etcdwatch.track(), which creates the triggers.")));
	return entry;
}
