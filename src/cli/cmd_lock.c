/*
 * cmd_lock.c
 *	  lock and elect.
 */
#include <inttypes.h>
#include <signal.h>
#include <sys/param.h>

#include "arguments.h"
#include "await.h"
#include "child.h"
#include "follow.h"
#include "output.h"
#include "report.h"

#define DEFAULT_TTL_MS 10000
#define MAX_GRACE_MS 60000

#define TTL_OPTION                                                                       \
	{                                                                                    \
		OPT_TTL, 0, "ttl", "TTL", "time to live of the lease (default: 10s)"             \
	}
#define TIMEOUT_OPTION                                                                   \
	{                                                                                    \
		OPT_TIMEOUT, 0, "timeout", "TIME", "give up after this long; 0 does not wait"    \
	}

#define ABOUT_COMMAND                                                                    \
	"COMMAND gets ETCDWATCH_LOCK_NAME, ETCDWATCH_LOCK_TOKEN (for etcdwatch.fence) and\n" \
	"ETCDWATCH_LEASE in its environment. If the lock is lost, its process group gets\n"  \
	"SIGTERM, and SIGKILL a twentieth of the TTL later. Otherwise etcdwatch passes\n"    \
	"signals on, releases when COMMAND has ended, and exits with its code."

typedef struct Holder
{
	const Call *call;
	etcdwatch_lock_config config;
	etcdwatch_lock *lock;
	int64_t token; /* 0 while in the queue */
} Holder;

/* Steps until the lock is newly held or there is a signal.  False if the lock fails. */
static bool
step_until_news(Holder *holder, int *caught)
{
	int fd = etcdwatch_lock_fd(holder->lock);

	while ((*caught = await_work(fd, holder->call->program == NULL)) == 0)
	{
		if (etcdwatch_lock_step(holder->lock) != ETCDWATCH_OK)
			return false;
		if (holder->token == 0 && (holder->token = etcdwatch_lock_token(holder->lock)))
			break;
	}
	return true;
}

static int
announce(const Holder *holder)
{
	const etcdwatch_lock_config *config = &holder->config;
	json_t *object = json_pack(
		"{ss sI sI ss}", "name", config->name, "token", (json_int_t) holder->token,
		"lease", (json_int_t) etcdwatch_lock_lease(holder->lock), "value", config->value);

	if (holder->call->command == &elect_command)
		print_result(holder->call, object, "%s\n%s", config->name, config->value);
	else
		print_result(holder->call, object, "%s\n%" PRId64, config->name, holder->token);
	return output_flush();
}

/*
 * A lock counts as lost a tenth of the ttl before the server could pass it on.  Half of
 * that is the command's grace, and half is left for the kill to take effect.
 */
static int
supervise(Holder *holder)
{
	const Variable variables[] = {
		{"ETCDWATCH_LOCK_NAME", .bytes = etcdwatch_text(holder->config.name)},
		{"ETCD_LOCK_KEY", .bytes = etcdwatch_text(holder->config.name)},
		{"ETCD_LOCK_REV", .number = holder->token},
		{"ETCDWATCH_LOCK_TOKEN", .number = holder->token},
		{"ETCDWATCH_LEASE", .number = etcdwatch_lock_lease(holder->lock)},
		{0},
	};
	pid_t child = child_start(holder->call->program, variables);
	int caught;
	int code;

	if (child < 0)
		return EXIT_CANNOT_RUN;
	while (step_until_news(holder, &caught))
		if (caught != SIGCHLD)
			child_signal(child, caught);
		else if (child_has_ended(child, &code))
			return code;

	/* Before the message, which a full pipe could hold up. */
	child_stop(child, (int) MIN(holder->config.ttl_ms / 20, MAX_GRACE_MS));
	return report_error(etcdwatch_lock_error(holder->lock));
}

static int
queue_and_hold(Holder *holder)
{
	int caught;

	while (step_until_news(holder, &caught))
	{
		if (caught != 0 && caught != SIGCHLD)
			return exit_code_of_signal(caught);
		if (caught == 0 && holder->call->program != NULL)
			return supervise(holder);
		if (caught == 0 && announce(holder) != EXIT_OK)
			return EXIT_OK;
	}
	return report_error(etcdwatch_lock_error(holder->lock));
}

static etcdwatch_lock_config
config_of(const Call *call)
{
	const char *ttl = call->options[OPT_TTL];
	const char *timeout = call->options[OPT_TIMEOUT];
	etcdwatch_lock_config config = {
		.name = call->arguments[0].data,
		.value = call->arguments[1].data ? call->arguments[1].data : "",
		.ttl_ms = ttl ? parse_duration_ms(call, ttl, "--ttl") : DEFAULT_TTL_MS,
		.wait_ms = parse_duration_ms(call, timeout, "--timeout"),
	};

	if (config.ttl_ms == 0)
		usage_error(call, "--ttl cannot be 0");
	if (timeout != NULL && config.wait_ms == 0)
		config.wait_ms = ETCDWATCH_NO_WAIT;
	return config;
}

static int
run_lock(const Call *call)
{
	Holder holder = {.call = call, .config = config_of(call)};
	etcdwatch_keeper *keeper = etcdwatch_keeper_new(&call->connection);
	int code;

	if (keeper == NULL || !catch_signals() ||
		(holder.lock = etcdwatch_lock_new(keeper, &holder.config)) == NULL ||
		etcdwatch_keeper_start(keeper) != ETCDWATCH_OK)
		code = report_errno("prepare the lock");
	else
	{
		code = queue_and_hold(&holder);
		if (etcdwatch_lock_release(holder.lock) != ETCDWATCH_OK)
			report_error(etcdwatch_lock_error(holder.lock));
	}
	etcdwatch_lock_free(holder.lock);
	etcdwatch_keeper_free(keeper);
	return code;
}

const Command lock_command = {
	.name = "lock",
	.usage = "NAME [[--] COMMAND [ARGUMENT]...]",
	.summary = "hold a lock, or run a command under it",
	.description =
		"Waits its turn for the lock. Without COMMAND, prints the name and the token,\n"
		"and holds the lock until interrupted."
		"\n\n" ABOUT_COMMAND,
	.example = "etcdwatch lock /locks/backup -- printenv ETCDWATCH_LOCK_TOKEN",
	.options = (const Option[]){TTL_OPTION, TIMEOUT_OPTION, {0}},
	.min_arguments = 1,
	.max_arguments = 1,
	.takes_program = true,
	.needs_no_dashes = true,
	.is_endless = true,
	.run = run_lock,
};

static int
print_leader(void *arg, const etcdwatch_entry *entry)
{
	const Call *call = arg;
	etcdwatch_kv kv = etcdwatch_entry_kv(entry);

	if (call->options[OPT_JSON])
		return print_event(arg, &kv);
	return entry->value != NULL ? print_kv(arg, &kv) : EXIT_OK;
}

static int
run_elect(const Call *call)
{
	etcdwatch_mirror_config config = {
		.keys = {.prefix = call->arguments[0].data, .exact = true},
		.on_put = print_leader,
		.on_delete = print_leader,
		.arg = (void *) call,
	};

	refuse_together(call, OPT_LISTEN, OPT_TTL);
	refuse_together(call, OPT_LISTEN, OPT_TIMEOUT);
	if (!call->options[OPT_LISTEN] && call->arguments[1].data == NULL)
		usage_error(call, "a candidate needs a PROPOSAL; --listen observes without one");
	if (!call->options[OPT_LISTEN])
		return run_lock(call);
	if (call->arguments[1].data != NULL || call->program != NULL)
		usage_error(call, "--listen takes neither PROPOSAL nor COMMAND");
	return follow(call, &config, &(etcdwatch_mirror_extras){0});
}

const Command elect_command = {
	.name = "elect",
	.usage = "NAME [PROPOSAL] [-- COMMAND [ARGUMENT]...]",
	.summary = "stand in an election, or observe it",
	.description =
		"An election is a lock whose value is the leader's PROPOSAL. Once elected,\n"
		"runs COMMAND, or prints the name and the proposal and leads until\n"
		"interrupted."
		"\n\n" ABOUT_COMMAND,
	.example = "etcdwatch elect /elections/scheduler node-1",
	.options =
		(const Option[]){
			{OPT_LISTEN, 'l', "listen", NULL, "do not stand; print each leader"},
			TTL_OPTION,
			TIMEOUT_OPTION,
			LONG_POLL_OPTION,
			{0},
		},
	.min_arguments = 1,
	.max_arguments = 2,
	.takes_program = true,
	.is_endless = true,
	.run = run_elect,
};
