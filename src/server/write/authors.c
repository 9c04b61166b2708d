/*
 * authors.c
 *	  Keeps code that the end of a lease sets off within the rights of its author.
 *
 * Leased rows are deleted as their table's owner, at a time that others choose.
 * The triggers which then fire may come from any role that has the TRIGGER
 * privilege, or from the owner of a table that the delete cascades to.  So while
 * it runs, two hooks apply these rules:
 *
 * - A function runs as the current role or as its owner, whichever has the fewer
 *   rights.  If neither has all of the other's, it is refused.
 * - PostgreSQL does not record who wrote a trigger's arguments and condition.  If
 *   a role with fewer rights may have, they must be unable to do anything.
 *
 * The executor's hook also has triggers fire at once, since at the commit they
 * would run as the reaper or the revoker.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/plancache.h"
#include "utils/syscache.h"

#include "write/internal.h"

static AuthorScope *scope = NULL;

/* The address of the function that is about to be called, by way of call_as_author(). */
static PGFunction diverted;

/* Plans may hold a user's function in a form that the hook does not see. */
static bool plans_are_unchecked = false;

static ExecutorStart_hook_type next_executor_start;
static needs_fmgr_hook_type next_needs_fmgr_hook;
static fmgr_hook_type next_fmgr_hook;

/* Returns whether the function runs as its owner in any case. */
static bool
describe_function(Oid function, Oid *owner)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	bool definer;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", function);
	*owner = ((Form_pg_proc) GETSTRUCT(tuple))->proowner;
	definer = ((Form_pg_proc) GETSTRUCT(tuple))->prosecdef;
	ReleaseSysCache(tuple);
	return definer;
}

/* has_privs_of_role() alone would count a member of a superuser's role as its equal. */
static bool
has_rights_of(Oid role, Oid other)
{
	return superuser_arg(role) ||
		   (has_privs_of_role(role, other) && !superuser_arg(other));
}

/* The one whose rights both have, or InvalidOid. */
static Oid
weaker_role(Oid current, Oid author)
{
	if (has_rights_of(author, current))
		return current;
	return has_rights_of(current, author) ? author : InvalidOid;
}

static void
refuse_function(Oid function)
{
	scope->refused = true;
	ereport(ERROR,
			(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			 errmsg("the end of a lease cannot run function \"%s\" as role \"%s\"",
					get_func_name(function), GetUserNameFromId(GetUserId(), false)),
			 errdetail("The function's owner does not have that role's rights."),
			 errhint("Give the function to that role, or make it SECURITY DEFINER.")));
}

/*
 * Before PostgreSQL 18, an AFTER trigger at the end of a cascade fires as the
 * role that began it.  So the role that it was checked for is remembered.
 */
static Oid
role_for(Oid function, Oid owner)
{
	Oid role = weaker_role(GetUserId(), owner);
	ListCell *checked;
	ListCell *checked_for;

	forboth(checked, scope->functions, checked_for, scope->roles)
	{
		if (!OidIsValid(role) && lfirst_oid(checked) == function)
			role = lfirst_oid(checked_for);
	}
	if (!OidIsValid(role))
		refuse_function(function);
	return role;
}

/* After an error, the abort takes back the role and the settings. */
static Datum
call_as_author(PG_FUNCTION_ARGS)
{
	Oid function = fcinfo->flinfo->fn_oid;
	Oid role;
	Oid caller;
	int context;
	int level;
	Datum result;

	fcinfo->flinfo->fn_addr = diverted;
	(void) describe_function(function, &role);
	role = role_for(function, role);
	GetUserIdAndSecContext(&caller, &context);
	if (role == caller)
		return FunctionCallInvoke(fcinfo);

	level = NewGUCNestLevel();
	SetUserIdAndSecContext(role, context);
	result = FunctionCallInvoke(fcinfo);
	AtEOXact_GUC(false, level);
	SetUserIdAndSecContext(caller, context);
	return result;
}

/*
 * The hook's events do not nest with the function's SET clauses: it starts after
 * they are applied, and ends after they are undone, which keeps whatever else the
 * function has set.  So the call itself is diverted.
 */
static void
on_call(FmgrHookEventType event, FmgrInfo *function, Datum *private)
{
	if (next_fmgr_hook)
		next_fmgr_hook(event, function, private);
	if (scope && event == FHET_START)
	{
		diverted = function->fn_addr;
		function->fn_addr = call_as_author;
	}
	else if (function->fn_addr == call_as_author)
		function->fn_addr = diverted; /* an error came before the call */
}

static bool
is_bound_by_rules(Oid function)
{
	Oid owner;

	return !describe_function(function, &owner) && !superuser_arg(owner);
}

static bool
needs_hook(Oid function)
{
	if (next_needs_fmgr_hook && next_needs_fmgr_hook(function))
		return true;
	if (scope)
		return is_bound_by_rules(function);
	plans_are_unchecked = plans_are_unchecked || is_bound_by_rules(function);
	return false;
}

/*
 * Call this before users' code runs.  Outside a scope an SQL function may have been
 * inlined into a plan, and PL/pgSQL keeps the addresses of others with its plans.
 */
static void
drop_unchecked_plans(void)
{
	if (plans_are_unchecked)
		ResetPlanCache();
	plans_are_unchecked = false;
}

/* May a role that lacks the rights of this one have made a trigger on the table? */
static bool
is_open_to_others(Relation table, Oid role)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(RelationGetRelid(table)));
	bool open = !has_rights_of(table->rd_rel->relowner, role);
	bool isnull;
	Datum datum;
	Acl *acl;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for relation %u", RelationGetRelid(table));
	datum = SysCacheGetAttr(RELOID, tuple, Anum_pg_class_relacl, &isnull);
	acl = isnull ? NULL : DatumGetAclP(datum);
	for (int i = 0; acl && i < ACL_NUM(acl); i++)
	{
		AclItem *item = ACL_DAT(acl) + i;

		if (ACLITEM_GET_PRIVS(*item) & ACL_TRIGGER)
			open |= item->ai_grantee == ACL_ID_PUBLIC ||
					!has_rights_of(item->ai_grantee, role);
	}
	ReleaseSysCache(tuple);
	return open;
}

/* The names of columns are as trustworthy as the table's owner, who chose them. */
static bool
arguments_exceed_author(Relation table, const Trigger *trigger, Oid role)
{
	return is_open_to_others(table, role) && trigger_arguments_may_act(trigger) &&
		   !(has_rights_of(table->rd_rel->relowner, role) &&
			 trigger_arguments_are_columns(table, trigger));
}

static bool
arguments_are_doubtful(Relation table, const Trigger *trigger, Oid owner)
{
	Oid role = weaker_role(GetUserId(), owner);
	Oid after_cascade = weaker_role(scope->role, owner);

	if (trigger->tgnargs == 0 || trigger->tgfoid == store_capture_function())
		return false;
	if (TRIGGER_FOR_AFTER(trigger->tgtype) && OidIsValid(after_cascade) &&
		arguments_exceed_author(table, trigger, after_cascade))
		return true;
	return arguments_exceed_author(table, trigger, role);
}

static void
refuse_trigger(Relation table, const Trigger *trigger)
{
	scope->refused = true;
	ereport(ERROR,
			(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			 errmsg("the end of a lease cannot fire trigger \"%s\" on table \"%s\"",
					trigger->tgname, RelationGetRelationName(table)),
			 errdetail("A role with fewer rights may have written its arguments or its "
					   "condition."),
			 errhint("Revoke the TRIGGER privilege on the table from other roles, or "
					 "move those into the trigger's function.")));
}

static void
check_trigger(Relation table, const Trigger *trigger)
{
	Oid owner;
	bool definer = describe_function(trigger->tgfoid, &owner);
	Oid role = definer ? owner : weaker_role(GetUserId(), owner);
	MemoryContext caller;

	if (!OidIsValid(role))
		refuse_function(trigger->tgfoid);
	if ((!definer && arguments_are_doubtful(table, trigger, owner)) ||
		(trigger->tgqual && is_open_to_others(table, GetUserId()) &&
		 trigger_condition_may_act(trigger)))
		refuse_trigger(table, trigger);

	if (trigger->tgfoid != store_capture_function())
		drop_unchecked_plans();
	if (list_member_oid(scope->functions, trigger->tgfoid))
		return;
	caller = MemoryContextSwitchTo(scope->context);
	scope->functions = lappend_oid(scope->functions, trigger->tgfoid);
	scope->roles = lappend_oid(scope->roles, role);
	MemoryContextSwitchTo(caller);
}

static void
check_triggers(Relation table, const TriggerDesc *triggers, int events)
{
	for (int i = 0; triggers && i < triggers->numtriggers; i++)
	{
		Trigger trigger = triggers->triggers[i];

		if (!trigger.tgisinternal && trigger.tgenabled != TRIGGER_DISABLED &&
			(trigger.tgtype & events) != 0)
			check_trigger(table, &trigger);
	}
}

/* The executor opens a partition only when a row is routed there. */
static void
check_partitions(Relation table)
{
	ListCell *cell;

	foreach(cell, find_all_inheritors(RelationGetRelid(table), AccessShareLock, NULL))
	{
		Relation partition = table_open(lfirst_oid(cell), NoLock);

		check_triggers(partition, CopyTriggerDesc(partition->trigdesc),
					   TRIGGER_TYPE_EVENT_MASK);
		table_close(partition, NoLock);
	}
}

/* The kinds of trigger that a statement can fire on one of its targets. */
static int
events_of(const QueryDesc *query, bool partitioned)
{
	if (query->plannedstmt->hasModifyingCTE)
		return TRIGGER_TYPE_EVENT_MASK;
	if (query->operation == CMD_DELETE)
		return TRIGGER_TYPE_DELETE;

	/* A row that moves to another partition is deleted and inserted. */
	if (query->operation == CMD_UPDATE && !partitioned)
		return TRIGGER_TYPE_UPDATE;
	return TRIGGER_TYPE_EVENT_MASK;
}

/* The triggers of a result relation are the statement's own copy. */
static void
prepare_target(ResultRelInfo *target, const QueryDesc *query)
{
	Relation table = target->ri_RelationDesc;
	TriggerDesc *triggers = target->ri_TrigDesc;
	bool has_partitions = table->rd_rel->relkind == RELKIND_PARTITIONED_TABLE;
	int events = events_of(query, has_partitions || table->rd_rel->relispartition);

	check_triggers(table, triggers, events);
	if (events != TRIGGER_TYPE_DELETE)
	{
		/* Constraints and defaults can call functions too. */
		drop_unchecked_plans();
		if (has_partitions)
			check_partitions(table);
	}
	for (int i = 0; triggers && i < triggers->numtriggers; i++)
		triggers->triggers[i].tgdeferrable = triggers->triggers[i].tginitdeferred = false;
}

static void
on_executor_start(QueryDesc *query, int flags)
{
	ListCell *cell;

	next_executor_start(query, flags);
	if (likely(scope == NULL))
		return;
	foreach(cell, query->estate->es_opened_result_relations)
		prepare_target(lfirst(cell), query);
}

/* Apply the rules from now on.  authors_end() must follow, also on an error. */
void
authors_begin(AuthorScope *inner, Oid role)
{
	*inner = (AuthorScope){.outer = scope, .context = CurrentMemoryContext, .role = role};
	scope = inner;
}

/* Does nothing for a zeroed scope that was never begun. */
void
authors_end(AuthorScope *inner)
{
	if (scope == inner)
		scope = inner->outer;
}

/* Install the hooks. */
void
authors_init(void)
{
	next_executor_start =
		ExecutorStart_hook ? ExecutorStart_hook : standard_ExecutorStart;
	ExecutorStart_hook = on_executor_start;
	next_needs_fmgr_hook = needs_fmgr_hook;
	needs_fmgr_hook = needs_hook;
	next_fmgr_hook = fmgr_hook;
	fmgr_hook = on_call;
}
