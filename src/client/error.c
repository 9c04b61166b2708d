/*
 * error.c
 *	  Turns the failures of libpq and of the server into statuses and messages.
 */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "error.h"

#define SQLSTATE_NO_SUCH_SCHEMA "3F000"
#define SQLSTATE_NO_SUCH_FUNCTION "42883"
#define SQLSTATE_NO_SUCH_TABLE "42P01"

/* By leading characters of the SQLSTATE.  The first match counts; the last is for all. */
static const struct Condition
{
	const char *sqlstate;
	etcdwatch_status status;
	bool may_pass;
} conditions[] = {
	{"WL001", ETCDWATCH_COMPACTED, false},	{"WL002", ETCDWATCH_FUTURE_REVISION, true},
	{"WL003", ETCDWATCH_LEASE_LOST, false}, {"WL004", ETCDWATCH_LOCK_LOST, false},
	{"08", ETCDWATCH_UNAVAILABLE, true},  /* connection exception */
	{"57P", ETCDWATCH_UNAVAILABLE, true}, /* shutting down or starting up */
	{"25006", ETCDWATCH_REFUSED, true},	  /* a standby, not yet promoted */
	{"40", ETCDWATCH_REFUSED, true},	  /* deadlock, conflict with recovery */
	{"53", ETCDWATCH_REFUSED, true},	  /* insufficient resources */
	{"55", ETCDWATCH_REFUSED, true},	  /* no worker slot, lock timeout */
	{"57", ETCDWATCH_REFUSED, true},	  /* cancelled */
	{"58", ETCDWATCH_REFUSED, true},	  /* system error */
	{"", ETCDWATCH_REFUSED, false},
};

static const struct Condition *
find_condition(const char *sqlstate)
{
	const struct Condition *condition = conditions;

	while (strncmp(sqlstate, condition->sqlstate, strlen(condition->sqlstate)) != 0)
		condition++;
	return condition;
}

etcdwatch_status
ew_error(etcdwatch_error *error, etcdwatch_status status, const char *format, ...)
{
	va_list arguments;
	size_t length;

	*error = (etcdwatch_error){.status = status};
	va_start(arguments, format);
	vsnprintf(error->message, sizeof(error->message), format, arguments);
	va_end(arguments);

	length = strlen(error->message);
	if (length > 0 && error->message[length - 1] == '\n')
		error->message[length - 1] = '\0';
	return status;
}

etcdwatch_status
ew_error_no_memory(etcdwatch_error *error)
{
	return ew_error(error, ETCDWATCH_NO_RESOURCES, "out of memory");
}

etcdwatch_status
ew_error_from_errno(etcdwatch_error *error, const char *action)
{
	char reason[128];

	return ew_error(error, ETCDWATCH_NO_RESOURCES, "could not %s: %s", action,
					strerror_r(errno, reason, sizeof(reason)));
}

etcdwatch_status
ew_error_from_callback(etcdwatch_error *error, int code)
{
	ew_error(error, ETCDWATCH_CALLBACK_FAILED, "a callback failed with code %d", code);
	error->callback_code = code;
	return error->status;
}

etcdwatch_status
ew_error_from_conn(etcdwatch_error *error, const PGconn *pg)
{
	if (pg == NULL)
		return ew_error_no_memory(error);
	return ew_error(error, ETCDWATCH_UNAVAILABLE, "%s", PQerrorMessage(pg));
}

/* Whether the error is that one of our own statements names something unknown. */
static bool
lacks_our_object(const PGresult *result, const char *sqlstate, const char *message)
{
	return (strcmp(sqlstate, SQLSTATE_NO_SUCH_FUNCTION) == 0 ||
			strcmp(sqlstate, SQLSTATE_NO_SUCH_TABLE) == 0) &&
		   PQresultErrorField(result, PG_DIAG_STATEMENT_POSITION) != NULL &&
		   strstr(message, "etcdwatch.") != NULL;
}

etcdwatch_status
ew_error_from_result(etcdwatch_error *error, const PGconn *pg, const PGresult *result)
{
	const char *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);
	const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
	const char *detail = PQresultErrorField(result, PG_DIAG_MESSAGE_DETAIL);
	const char *hint = PQresultErrorField(result, PG_DIAG_MESSAGE_HINT);

	if (PQresultStatus(result) == PGRES_TUPLES_OK ||
		PQresultStatus(result) == PGRES_COMMAND_OK)
		return ETCDWATCH_OK;
	if (sqlstate == NULL || message == NULL)
		return ew_error_from_conn(error, pg);

	if (strcmp(sqlstate, SQLSTATE_NO_SUCH_SCHEMA) == 0 && strstr(message, "etcdwatch"))
		hint = "Run CREATE EXTENSION etcdwatch in this database.";
	else if (lacks_our_object(result, sqlstate, message))
		hint = "This needs etcdwatch " ETCDWATCH_VERSION " in this database: run ALTER"
			   " EXTENSION etcdwatch UPDATE, or CREATE EXTENSION etcdwatch.";
	ew_error(error, find_condition(sqlstate)->status, "%s%s%s%s%s", message,
			 detail ? "\nDETAIL:  " : "", detail ? detail : "", hint ? "\nHINT:  " : "",
			 hint ? hint : "");
	snprintf(error->sqlstate, sizeof(error->sqlstate), "%s", sqlstate);
	return error->status;
}

etcdwatch_status
ew_error_from_answer(etcdwatch_error *error, const PackedAnswer *answer)
{
	if (answer->status != PACKED_FAILED)
		return ETCDWATCH_OK;
	ew_error(error, find_condition(answer->sqlstate)->status, "%.*s",
			 (int) answer->message.length,
			 answer->message.data ? answer->message.data : "");
	memcpy(error->sqlstate, answer->sqlstate, sizeof(error->sqlstate));
	return error->status;
}

etcdwatch_status
ew_error_malformed(etcdwatch_error *error)
{
	return ew_error(error, ETCDWATCH_REFUSED, "the server's answer is malformed");
}

bool
ew_error_may_pass(const etcdwatch_error *error)
{
	if (error->sqlstate[0] != '\0')
		return find_condition(error->sqlstate)->may_pass;
	return error->status == ETCDWATCH_UNAVAILABLE ||
		   error->status == ETCDWATCH_FUTURE_REVISION;
}
