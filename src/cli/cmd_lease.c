/*
 * cmd_lease.c
 *	  lease grant, keep-alive, revoke, list and timetolive.
 */
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>

#include "arguments.h"
#include "await.h"
#include "bytes.h"
#include "output.h"
#include "own_json.h"
#include "report.h"

#define GRANT_EXAMPLE "lease=$(etcdwatch lease grant --id-only 60)\n"

/* The columns of etcdwatch_leases. */
enum
{
	COLUMN_ID,
	COLUMN_TTL,
	COLUMN_REMAINING
};

typedef struct Listing
{
	const Call *call;
	int64_t count;
} Listing;

static int64_t
parse_id(const Call *call)
{
	int64_t id = parse_lease(call, call->arguments[0].data, "ID");

	if (id == 0)
		usage_error(call, "0 is not the ID of a lease");
	return id;
}

static double
seconds_of(const etcdwatch_lease *lease)
{
	return (double) lease->ttl_ms / 1000;
}

static json_t *
json_of(const Call *call, const etcdwatch_lease *lease)
{
	if (call->as_etcdctl)
		return json_pack("{sI sI}", "ID", (json_int_t) lease->id, "TTL",
						 (json_int_t) (lease->ttl_ms + 999) / 1000);
	return json_pack("{sI sf}", "id", (json_int_t) lease->id, "ttl", seconds_of(lease));
}

static int
run_grant(const Call *call)
{
	int64_t ttl_ms = parse_duration_ms(call, call->arguments[0].data, "TTL");
	etcdwatch_lease lease;
	int code;

	refuse_together(call, OPT_ID_ONLY, OPT_JSON);
	code = report_call(call, etcdwatch_lease_grant(call->client, ttl_ms, &lease));
	if (code != EXIT_OK)
		return code;
	if (call->options[OPT_ID_ONLY])
		return print_result(call, NULL, "%" PRId64, lease.id);
	return print_result(call, json_of(call, &lease),
						"lease %" PRId64 " granted with TTL(%.15gs)", lease.id,
						seconds_of(&lease));
}

const Command lease_grant_command = {
	.name = "lease grant",
	.usage = "TTL",
	.summary = "create a lease",
	.description =
		"TTL is in seconds, or a time like 500ms, 5m or 2h. The lease ends, and its\n"
		"keys are deleted, when it has not been renewed for that long. IDs are\n"
		"decimal.",
	.example = GRANT_EXAMPLE "etcdwatch put --lease \"$lease\" /services/web/1 up",
	.options =
		(const Option[]){
			{OPT_ID_ONLY, 0, "id-only", NULL, "print only the ID"},
			{0},
		},
	.min_arguments = 1,
	.max_arguments = 1,
	.run = run_grant,
};

typedef struct Vigil
{
	const Call *call;
	bool lost;
} Vigil;

static void
note_renewal(void *arg, const etcdwatch_lease *lease, bool lost)
{
	Vigil *vigil = arg;

	vigil->lost = lost;
	if (!lost)
		print_result(vigil->call, json_of(vigil->call, lease),
					 "lease %" PRId64 " keepalived with TTL(%.15g)", lease->id,
					 seconds_of(lease));
}

static int
keep_alive(Vigil *vigil, etcdwatch_keeper *keeper, const etcdwatch_lease *lease)
{
	int caught = 0;

	note_renewal(vigil, lease, false);
	while (!vigil->lost && output_flush() == EXIT_OK &&
		   ((caught = await_work(etcdwatch_keeper_fd(keeper), true)) == 0 ||
			caught == SIGCHLD))
		etcdwatch_keeper_step(keeper);
	if (vigil->lost)
		return report(EXIT_LEASE_LOST,
					  "lease %" PRId64 " has ended, or could not be renewed in time",
					  lease->id);
	report_call(vigil->call, etcdwatch_lease_revoke(vigil->call->client, lease->id));
	return caught != 0 ? exit_code_of_signal(caught) : EXIT_OK;
}

static int
run_keep_alive(const Call *call)
{
	Vigil vigil = {.call = call};
	etcdwatch_keeper *keeper;
	etcdwatch_lease lease;
	int code =
		report_call(call, etcdwatch_lease_renew(call->client, parse_id(call), &lease));

	if (code == EXIT_OK && call->options[OPT_ONCE])
		note_renewal(&vigil, &lease, false);
	if (code != EXIT_OK || call->options[OPT_ONCE])
		return code;

	/* The revoke, if it comes to that, connects anew: this one might be dead by then. */
	etcdwatch_client_disconnect(call->client);
	keeper = etcdwatch_keeper_new(&call->connection);
	if (keeper == NULL || !catch_signals() ||
		etcdwatch_keeper_add(keeper, &lease, note_renewal, &vigil) != ETCDWATCH_OK)
		code = report_errno("start the keeper");
	else
		code = keep_alive(&vigil, keeper, &lease);
	etcdwatch_keeper_free(keeper);
	return code;
}

const Command lease_keep_alive_command = {
	.name = "lease keep-alive",
	.usage = "ID",
	.summary = "renew a lease until interrupted",
	.description =
		"Prints a line for each renewal. Ctrl-C, SIGTERM or a closed pipe revokes the\n"
		"lease. Fails before the server could have expired the lease, if it cannot\n"
		"renew.",
	.example = GRANT_EXAMPLE "etcdwatch lease keep-alive \"$lease\"",
	.options =
		(const Option[]){
			{OPT_ONCE, 0, "once", NULL, "renew once, and leave the lease alive"},
			{0},
		},
	.min_arguments = 1,
	.max_arguments = 1,
	.is_endless = true,
	.run = run_keep_alive,
};

static int
run_revoke(const Call *call)
{
	int64_t id = parse_id(call);
	int code = report_call(call, etcdwatch_lease_revoke(call->client, id));

	return code != EXIT_OK ? code
						   : print_result(call, json_pack("{sI}", "id", (json_int_t) id),
										  "lease %" PRId64 " revoked", id);
}

const Command lease_revoke_command = {
	.name = "lease revoke",
	.usage = "ID",
	.summary = "end a lease",
	.description =
		"Deletes the lease's keys and rows, and releases its locks, in one revision.",
	.example = GRANT_EXAMPLE "etcdwatch lease revoke \"$lease\"",
	.min_arguments = 1,
	.max_arguments = 1,
	.run = run_revoke,
};

static int
print_listed(void *arg, const etcdwatch_field *fields, int count)
{
	const Call *call = arg;

	return print_row(arg, fields, call->options[OPT_JSON] ? count : COLUMN_ID + 1);
}

static int
run_list(const Call *call)
{
	return report_call(call,
					   etcdwatch_leases(call->client, 0, print_listed, (void *) call));
}

const Command lease_list_command = {
	.name = "lease list",
	.usage = "",
	.summary = "print the leases",
	.description = "Prints one ID a line. With --json, prints the rows of the view\n"
				   "etcdwatch.leases, with times in seconds.",
	.example = "etcdwatch lease list --json",
	.run = run_list,
};

static double
seconds_in(const etcdwatch_field *field)
{
	return field->text ? strtod(field->text, NULL) : 0;
}

static int
print_time_to_live(void *arg, const etcdwatch_field *fields, int count)
{
	Listing *listing = arg;

	listing->count++;
	if (listing->call->options[OPT_JSON])
		return print_row((void *) listing->call, fields, count);
	return print_result(listing->call, NULL,
						"lease %s granted with TTL(%.15gs), remaining(%.15gs)",
						fields[COLUMN_ID].text, seconds_in(&fields[COLUMN_TTL]),
						seconds_in(&fields[COLUMN_REMAINING]));
}

static int
print_key(void *arg, const etcdwatch_kv *kv)
{
	const Call *call = arg;

	if (call->options[OPT_JSON])
		return print_json(own_json_add_bytes(json_object(), "key", kv->key));
	return print_bytes(call, kv->key);
}

static int
print_key_of_row(void *arg, const etcdwatch_field *fields, int count)
{
	(void) count;
	return print_key(arg, &(etcdwatch_kv){.key = etcdwatch_text(fields[0].text)});
}

static int
print_keys(const Call *call, int64_t id)
{
	void *arg = (void *) call;
	etcdwatch_server server;
	etcdwatch_status status = etcdwatch_probe(call->client, &server);

	if (status == ETCDWATCH_OK && takes_bytes(&server))
		status = etcdwatch_lease_keys_bytes(call->client, id, print_key, arg);
	else if (status == ETCDWATCH_OK)
		status = etcdwatch_lease_keys(call->client, id, print_key_of_row, arg);
	return report_call(call, status);
}

static int
run_timetolive(const Call *call)
{
	Listing listing = {.call = call};
	int64_t id = parse_id(call);
	int code = report_call(
		call, etcdwatch_leases(call->client, id, print_time_to_live, &listing));

	if (code == EXIT_OK && listing.count == 0)
		return report(EXIT_LEASE_LOST, "lease %" PRId64 " was not found, or has ended",
					  id);
	if (code != EXIT_OK || !call->options[OPT_KEYS])
		return code;
	return print_keys(call, id);
}

const Command lease_timetolive_command = {
	.name = "lease timetolive",
	.usage = "ID",
	.summary = "print how long a lease has left",
	.description =
		"Prints the lease's time to live and what remains of it, without renewing it.",
	.example = GRANT_EXAMPLE "etcdwatch lease timetolive --keys \"$lease\"",
	.options =
		(const Option[]){
			{OPT_KEYS, 0, "keys", NULL, "also print its keys, one a line"},
			{0},
		},
	.min_arguments = 1,
	.max_arguments = 1,
	.run = run_timetolive,
};
