/*
 * triggers.c
 *	  Puts the capture triggers on a table, and takes them off.
 *
 * The row trigger stands on the tracked table, and PostgreSQL clones it to the
 * partitions.  TRUNCATE triggers are not cloned, so each partition gets its own.
 * They are ordinary triggers, since pg_dump leaves internal ones out.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_trigger.h"
#include "commands/comment.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"

#include "table/internal.h"
#include "table/restored.h"

#define ROW_EVENTS (TRIGGER_TYPE_INSERT | TRIGGER_TYPE_UPDATE | TRIGGER_TYPE_DELETE)
#define ROW_TRIGGER_TYPE (TRIGGER_TYPE_ROW | TRIGGER_TYPE_AFTER | ROW_EVENTS)

#define TRUNCATE_TRIGGER_NAME "etcdwatch_truncate"
#define TRUNCATE_TRIGGER_TYPE (TRIGGER_TYPE_BEFORE | TRIGGER_TYPE_TRUNCATE)

/* Tells the DDL hooks that a change of the triggers is our own. */
bool triggers_being_changed = false;

static HeapTuple
copy_trigger_row(Relation catalog, Oid trigger)
{
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, Anum_pg_trigger_oid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(trigger));
	scan = systable_beginscan(catalog, TriggerOidIndexId, true, NULL, 1, &key);
	tuple = heap_copytuple(systable_getnext(scan));
	systable_endscan(scan);
	return tuple;
}

static bool
is_capture_trigger(Form_pg_trigger form)
{
	return form->tgfoid == store_capture_function() &&
		   trigger_name_is_ours(NameStr(form->tgname));
}

/* Returns false if there is no such trigger, or it is not one of ours. */
bool
trigger_describe(Oid trigger, CaptureTrigger *description)
{
	Relation catalog = table_open(TriggerRelationId, AccessShareLock);
	HeapTuple tuple = copy_trigger_row(catalog, trigger);
	Form_pg_trigger form = tuple ? (Form_pg_trigger) GETSTRUCT(tuple) : NULL;
	bool ours = form && is_capture_trigger(form);

	if (ours)
	{
		description->relid = form->tgrelid;
		description->for_rows = TRIGGER_FOR_ROW(form->tgtype);
		description->always = form->tgenabled == TRIGGER_FIRES_ALWAYS;
		while (OidIsValid(form->tgparentid) &&
			   (tuple = copy_trigger_row(catalog, form->tgparentid)) != NULL)
			form = (Form_pg_trigger) GETSTRUCT(tuple);
		description->root = form->tgrelid;
	}
	table_close(catalog, AccessShareLock);
	return ours;
}

bool
trigger_name_is_ours(const char *name)
{
	return strcmp(name, ROW_TRIGGER_NAME) == 0 ||
		   strcmp(name, TRUNCATE_TRIGGER_NAME) == 0;
}

/* Anyone may create a trigger with our function, which partitions need.  Is this ours? */
bool
trigger_is_as_installed(const Trigger *trigger)
{
	bool for_rows = TRIGGER_FOR_ROW(trigger->tgtype);

	return trigger->tgtype == (for_rows ? ROW_TRIGGER_TYPE : TRUNCATE_TRIGGER_TYPE) &&
		   strcmp(trigger->tgname, for_rows ? ROW_TRIGGER_NAME : TRUNCATE_TRIGGER_NAME) ==
			   0;
}

/* Does nothing to a trigger that is not ours. */
void
trigger_fire_always(Oid trigger)
{
	Relation catalog = table_open(TriggerRelationId, RowExclusiveLock);
	HeapTuple tuple = copy_trigger_row(catalog, trigger);
	Form_pg_trigger form = tuple ? (Form_pg_trigger) GETSTRUCT(tuple) : NULL;

	if (form && form->tgenabled != TRIGGER_FIRES_ALWAYS &&
		(is_capture_trigger(form) || store_contains(form->tgrelid)))
	{
		form->tgenabled = TRIGGER_FIRES_ALWAYS;
		CatalogTupleUpdate(catalog, &tuple->t_self, tuple);
		CacheInvalidateRelcacheByRelid(form->tgrelid);
		CommandCounterIncrement();
	}
	table_close(catalog, RowExclusiveLock);
}

static void
create_trigger(Oid relid, const char *name)
{
	CreateTrigStmt *statement = makeNode(CreateTrigStmt);
	ObjectAddress extension = {ExtensionRelationId, store_extension(), 0};
	ObjectAddress trigger;

	statement->trigname = pstrdup(name);
	statement->row = strcmp(name, ROW_TRIGGER_NAME) == 0;
	statement->timing = statement->row ? TRIGGER_TYPE_AFTER : TRIGGER_TYPE_BEFORE;
	statement->events = statement->row ? ROW_EVENTS : TRIGGER_TYPE_TRUNCATE;
	trigger = CreateTriggerFiringOn(statement, NULL, relid, InvalidOid, InvalidOid,
									InvalidOid, store_capture_function(), InvalidOid,
									NULL, false, false, TRIGGER_FIRES_ALWAYS);

	/* With this, DROP EXTENSION needs no CASCADE. */
	recordDependencyOn(&trigger, &extension, DEPENDENCY_AUTO_EXTENSION);
	CommandCounterIncrement();
}

static Oid
find_trigger(Oid relid, const char *name, CaptureTrigger *description)
{
	Oid trigger = get_trigger_oid(relid, name, true);

	return OidIsValid(trigger) && trigger_describe(trigger, description) ? trigger
																		 : InvalidOid;
}

/*
 * performDeletion() would take the lock that stops readers, and untrack() holds its
 * locks while it deletes every key.  The triggers matter only to writers, who are
 * locked out, and nothing depends on one but its clones.
 */
static void
delete_trigger(Oid trigger)
{
	Relation catalog = table_open(TriggerRelationId, RowExclusiveLock);
	HeapTuple tuple = copy_trigger_row(catalog, trigger);

	InvokeObjectDropHook(TriggerRelationId, trigger, 0);
	CatalogTupleDelete(catalog, &tuple->t_self);
	(void) deleteDependencyRecordsFor(TriggerRelationId, trigger, false);
	DeleteComments(trigger, TriggerRelationId, 0);
	CacheInvalidateRelcacheByRelid(((Form_pg_trigger) GETSTRUCT(tuple))->tgrelid);
	table_close(catalog, RowExclusiveLock);
}

/* Drop the members' triggers of this name, except clones of one further up. */
static void
drop_triggers(List *members, const char *name)
{
	ListCell *cell;

	/* Until the command ends, a clone still shows where it came from. */
	foreach(cell, members)
	{
		CaptureTrigger description;
		Oid trigger = find_trigger(lfirst_oid(cell), name, &description);

		if (OidIsValid(trigger) && list_member_oid(members, description.root))
			delete_trigger(trigger);
	}
	CommandCounterIncrement();
}

/*
 * Drop what triggers of ours "member" and its partitions have.  Then, if "root"
 * is valid, give them the right ones.  Starting anew leaves no room for a
 * trigger that only looks like ours.
 */
static void
replace_triggers(Oid root, Oid member)
{
	List *members = table_members(member, ShareRowExclusiveLock);
	ListCell *cell;

	drop_triggers(members, ROW_TRIGGER_NAME);
	drop_triggers(members, TRUNCATE_TRIGGER_NAME);
	if (!OidIsValid(root))
		return;

	if (member == root)
	{
		create_trigger(root, ROW_TRIGGER_NAME);
		tracked_write_arguments(root);
	}
	foreach(cell, members)
	{
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_RELATION)
			create_trigger(lfirst_oid(cell), TRUNCATE_TRIGGER_NAME);
	}
}

/* The owner of a table need not own its partitions, so this runs as a superuser. */
void
triggers_install(Oid root, Oid member)
{
	Oid user;
	int context;

	GetUserIdAndSecContext(&user, &context);
	SetUserIdAndSecContext(BOOTSTRAP_SUPERUSERID, context | SECURITY_LOCAL_USERID_CHANGE);
	triggers_being_changed = true;
	PG_TRY();
	{
		replace_triggers(root, member);
	}
	PG_FINALLY();
	{
		triggers_being_changed = false;
		SetUserIdAndSecContext(user, context);
	}
	PG_END_TRY();
}

/* Drop our triggers from a relation and its partitions. */
void
triggers_remove(Oid relid)
{
	triggers_install(InvalidOid, relid);
}

/*
 * Make room for a trigger of this name.  The caller has the relation's writers locked
 * out.
 */
void
trigger_drop(Oid relid, const char *name)
{
	drop_triggers(strcmp(name, ROW_TRIGGER_NAME) == 0 ? table_members(relid, NoLock)
													  : list_make1_oid(relid),
				  name);
}

static bool
fires_always(Oid relid, const char *name)
{
	CaptureTrigger description;

	return OidIsValid(find_trigger(relid, name, &description)) && description.always;
}

/* Do the table and all its partitions have their triggers, firing always? */
bool
triggers_are_intact(Oid root)
{
	ListCell *cell;

	foreach(cell, table_members(root, NoLock))
	{
		Oid member = lfirst_oid(cell);

		if (!fires_always(member, ROW_TRIGGER_NAME) ||
			(get_rel_relkind(member) == RELKIND_RELATION &&
			 !fires_always(member, TRUNCATE_TRIGGER_NAME)))
			return false;
	}
	return true;
}

/* The tables that have our row trigger, and are not tracked. */
List *
triggers_without_tracking(void)
{
	Relation catalog = table_open(DependRelationId, AccessShareLock);
	SysScanDesc scan =
		dependents_scan(catalog, ProcedureRelationId, store_capture_function());
	List *tables = NIL;
	HeapTuple tuple;

	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_depend dependent = (Form_pg_depend) GETSTRUCT(tuple);
		CaptureTrigger trigger;

		if (dependent->classid == TriggerRelationId &&
			trigger_describe(dependent->objid, &trigger) && trigger.for_rows &&
			trigger.root == trigger.relid && !tracked_containing(trigger.relid))
			tables = lappend_oid(tables, trigger.relid);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return tables;
}
