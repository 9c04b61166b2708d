/*
 * cmd_manage.c
 *	  compact, track, untrack, status and health.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "arguments.h"
#include "deadline.h"
#include "output.h"
#include "report.h"

#define HEALTH_TIMEOUT_MS 5000

static int
run_compact(const Call *call)
{
	int64_t revision = parse_number(call, call->arguments[0].data, "REVISION");
	int code = report_call(call, etcdwatch_compact(call->client, revision));

	if (code != EXIT_OK)
		return code;
	return print_result(call, json_pack("{sI}", "revision", (json_int_t) revision),
						"compacted revision %" PRId64, revision);
}

const Command compact_command = {
	.name = "compact",
	.alias = "compaction",
	.usage = "REVISION",
	.summary = "discard the history before a revision",
	.description = "Afterwards get --rev and watch --rev need at least REVISION.",
	.example = "etcdwatch compact \"$(etcdwatch status | sed -n 's/^revision: //p')\"",
	.min_arguments = 1,
	.max_arguments = 1,
	.run = run_compact,
};

/* Splits at commas, into one block that the caller frees.  NULL text gives no list. */
static bool
split_names(const char *text, const char ***names)
{
	size_t size;
	char *rest;

	*names = NULL;
	if (text == NULL)
		return true;
	size = strlen(text) + 1;
	if ((*names = calloc(1, (size + 1) * sizeof(char *) + size)) == NULL)
		return false;
	rest = memcpy(*names + size + 1, text, size);
	for (size_t i = 0; rest != NULL; i++)
		(*names)[i] = strsep(&rest, ",");
	return true;
}

static int
run_track(const Call *call)
{
	const char **columns = NULL;
	const char **key_columns = NULL;
	const char **excluded = NULL;
	int code;

	if (split_names(call->options[OPT_COLUMNS], &columns) &&
		split_names(call->options[OPT_KEY_COLUMNS], &key_columns) &&
		split_names(call->options[OPT_EXCLUDE_COLUMNS], &excluded))
	{
		etcdwatch_tracking tracking = {
			.table = call->arguments[0].data,
			.prefix = call->options[OPT_PREFIX],
			.columns = columns,
			.key_columns = key_columns,
			.lease_column = call->options[OPT_LEASE_COLUMN],
		};
		etcdwatch_tracking_extras extras = {
			.exclude_columns = excluded,
			.concurrently = call->options[OPT_CONCURRENTLY] != NULL,
		};

		code = report_call(call, etcdwatch_track_with(call->client, &tracking, &extras,
													  print_row, (void *) call));
	}
	else
		code = report_errno("read the columns");
	free(columns);
	free(key_columns);
	free(excluded);
	return code;
}

const Command track_command = {
	.name = "track",
	.usage = "TABLE",
	.summary = "publish a table's rows as keys",
	.description =
		"Prints the table's prefix. TABLE is written as in SQL. Column names are\n"
		"taken as they are, without quotes. On a tracked table, options left out keep\n"
		"their values.",
	.example = "etcdwatch track public.settings --columns name,value",
	.options =
		(const Option[]){
			{OPT_PREFIX, 0, "prefix", "PREFIX", "of its keys (default: /SCHEMA/TABLE/)"},
			{OPT_COLUMNS, 0, "columns", "A,B", "columns in the value (default: all)"},
			{OPT_EXCLUDE_COLUMNS, 0, "exclude-columns", "A,B",
			 "columns to keep out of the value"},
			{OPT_KEY_COLUMNS, 0, "key-columns", "A,B",
			 "columns in the key (default: the primary key)"},
			{OPT_LEASE_COLUMN, 0, "lease-column", "NAME",
			 "bigint column that attaches a row to a lease"},
			{OPT_CONCURRENTLY, 0, "concurrently", NULL,
			 "fill the keys without holding up writers"},
			{0},
		},
	.min_arguments = 1,
	.max_arguments = 1,
	.run = run_track,
};

static int
run_untrack(const Call *call)
{
	int code =
		report_call(call, etcdwatch_untrack(call->client, call->arguments[0].data));

	return code != EXIT_OK
			   ? code
			   : print_result(call, json_pack("{ss}", "tbl", call->arguments[0].data),
							  "OK");
}

const Command untrack_command = {
	.name = "untrack",
	.usage = "TABLE",
	.summary = "stop publishing a table",
	.description = "Deletes the table's keys in one revision. Its rows stay.",
	.example = "etcdwatch untrack public.settings",
	.min_arguments = 1,
	.max_arguments = 1,
	.run = run_untrack,
};

static int
run_status(const Call *call)
{
	return report_call(call,
					   etcdwatch_server_status(call->client, print_row, (void *) call));
}

const Command status_command = {
	.name = "status",
	.usage = "",
	.summary = "print the server's revision and counters",
	.description =
		"Prints the view etcdwatch.status, which members of pg_monitor may read.",
	.example = "etcdwatch status --json",
	.run = run_status,
};

static int
run_health(const Call *call)
{
	etcdwatch_server server;
	int64_t revision;

	deadline_start(call, HEALTH_TIMEOUT_MS);
	if (etcdwatch_revision(call->client, &revision) != ETCDWATCH_OK ||
		etcdwatch_probe(call->client, &server) != ETCDWATCH_OK)
		return report_error(etcdwatch_client_error(call->client));
	return print_result(call,
						json_pack("{sb sI sb}", "health", true, "revision",
								  (json_int_t) revision, "standby", server.is_standby),
						"healthy: %s at revision %" PRId64,
						server.is_standby ? "standby" : "primary", revision);
}

const Command health_command = {
	.name = "health",
	.usage = "",
	.summary = "check that the server and the extension answer",
	.description =
		"Needs no rights and writes nothing. Fails after five seconds, unless\n"
		"--command-timeout says otherwise.",
	.example = "etcdwatch health",
	.run = run_health,
};
