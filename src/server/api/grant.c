/*
 * grant.c
 *	  grant_prefix() and revoke_prefix().
 */
#include "postgres.h"

#include "commands/dbcommands.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "api/ddl.h"

PG_FUNCTION_INFO_V1(etcdwatch_grant_prefix);
PG_FUNCTION_INFO_V1(etcdwatch_revoke_prefix);

/* A prefix at or below a tracked table's is that table's owner's to grant. */
static PrefixGrant
arg_grant(FunctionCallInfo fcinfo, const char *function)
{
	PrefixGrant grant = {.at.prefix = arg_prefix(fcinfo, 1, "prefix")};
	TrackedTable *table;

	arg_require(fcinfo, 0, "role");
	call_begin_write(function);
	grant.role = get_role_oid_or_public(NameStr(*PG_GETARG_NAME(0)));

	table = tracked_covering_waiting(grant.at.prefix);
	if (table)
	{
		table_require_owner(table->relid);
		grant.relid = table->relid;
	}
	else if (!rights_own_database())
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_DATABASE,
					   get_database_name(MyDatabaseId));
	return grant;
}

/* A grant for the tenant "acme" must not cover the tenant "acme2". */
static void
refuse_cut_part(const PrefixGrant *grant)
{
	TrackedTable *table = tracked_by_oid(grant->relid);

	if (table && key_prefix_cuts_part(table, grant->at.prefix))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("prefix \"%s\" ends inside a key column of table \"%s\"",
						text_to_cstring(grant->at.prefix), get_rel_name(table->relid)),
				 errdetail("It would also cover every longer value of that column."),
				 errhint("End the prefix in \"/\".")));
}

Datum
etcdwatch_grant_prefix(PG_FUNCTION_ARGS)
{
	PrefixGrant grant;
	char *access;

	arg_require(fcinfo, 2, "access");
	access = text_to_cstring(PG_GETARG_TEXT_PP(2));
	if (pg_strcasecmp(access, "read") != 0 && pg_strcasecmp(access, "write") != 0)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("access must be \"read\" or \"write\"")));

	grant = arg_grant(fcinfo, "etcdwatch.grant_prefix()");
	grant.may_write = pg_strcasecmp(access, "write") == 0;
	if (grant.may_write && OidIsValid(grant.relid))
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("only read access can be granted on keys of a tracked table"),
				 errhint("Grant INSERT, UPDATE or DELETE on table \"%s\" instead.",
						 get_rel_name(grant.relid))));
	if (OidIsValid(grant.relid))
		refuse_cut_part(&grant);
	grant_write(&grant);
	PG_RETURN_VOID();
}

Datum
etcdwatch_revoke_prefix(PG_FUNCTION_ARGS)
{
	PrefixGrant grant = arg_grant(fcinfo, "etcdwatch.revoke_prefix()");

	grant_delete(&grant);

	/*
	 * A grant from before the table took the prefix would wake up once it is
	 * untracked.
	 */
	if (OidIsValid(grant.relid) && rights_own_database())
	{
		grant.relid = InvalidOid;
		grant_delete(&grant);
	}
	PG_RETURN_VOID();
}
