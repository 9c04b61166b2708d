/*
 * trigger_text.c
 *	  Tells whether a trigger's arguments or condition could make it do anything.
 *
 * These are written by whoever creates the trigger, and used with the rights of
 * whoever fires it.  authors.c asks where those may be two roles.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "commands/proclang.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/formatting.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "write/internal.h"

/* Enough for a name or an array of names, and too little to call a function. */
#define LABEL_CHARACTERS                                                                 \
	"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.,{}"

static bool
may_build_sql(Oid function)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	bool may = true;
	bool isnull;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", function);
	if (((Form_pg_proc) GETSTRUCT(tuple))->prolang == get_language_oid("plpgsql", true))
	{
		char *source = TextDatumGetCString(
			SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_prosrc, &isnull));

		may = strstr(asc_tolower(source, strlen(source)), "execute") != NULL;
	}
	ReleaseSysCache(tuple);
	return may;
}

/* False if they are mere labels, for a function that builds no SQL. */
bool
trigger_arguments_may_act(const Trigger *trigger)
{
	if (trigger->tgfoid == F_TSVECTOR_UPDATE_TRIGGER)
		return false;
	for (int i = 0; i < trigger->tgnargs; i++)
	{
		const char *argument = trigger->tgargs[i];

		if (strspn(argument, LABEL_CHARACTERS) != strlen(argument))
			return true;
	}
	return may_build_sql(trigger->tgfoid);
}

/* As they are for moddatetime, for example. */
bool
trigger_arguments_are_columns(Relation table, const Trigger *trigger)
{
	for (int i = 0; i < trigger->tgnargs; i++)
	{
		if (get_attnum(RelationGetRelid(table), trigger->tgargs[i]) <= 0)
			return false;
	}
	return true;
}

/* A user's function that only claims to be immutable runs as its author anyway. */
static bool
function_may_act(Oid function, void *arg)
{
	return func_volatile(function) != PROVOLATILE_IMMUTABLE && function != F_NOW &&
		   function != F_PG_TRIGGER_DEPTH;
}

static bool
reads_public_setting(const FuncExpr *call)
{
	Const *name;

	if (call->funcid != F_CURRENT_SETTING_TEXT &&
		call->funcid != F_CURRENT_SETTING_TEXT_BOOL)
		return false;
	name = linitial(call->args);
	return IsA(name, Const) && !name->constisnull &&
		   !(GetConfigOptionFlags(TextDatumGetCString(name->constvalue), true) &
			 GUC_SUPERUSER_ONLY);
}

/* Some built-in operators are only stable, since they depend on the time zone. */
static bool
is_harmless_call(Node *node)
{
	if (IsA(node, OpExpr))
		return ((OpExpr *) node)->opno < FirstGenbkiObjectId;
	return IsA(node, FuncExpr) && reads_public_setting((FuncExpr *) node);
}

static bool
expression_may_act(Node *node, void *arg)
{
	if (node == NULL)
		return false;
	return IsA(node, CoerceToDomain) ||
		   (!is_harmless_call(node) &&
			check_functions_in_node(node, function_may_act, NULL)) ||
		   expression_tree_walker(node, expression_may_act, NULL);
}

/* The trigger must have one. */
bool
trigger_condition_may_act(const Trigger *trigger)
{
	return expression_may_act(stringToNode(trigger->tgqual), NULL);
}
