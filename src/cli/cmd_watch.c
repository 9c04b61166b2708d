/*
 * cmd_watch.c
 *	  watch and mirror.
 */
#include <inttypes.h>

#include "arguments.h"
#include "child.h"
#include "follow.h"
#include "output.h"
#include "report.h"

#define PROGRESS_OPTION                                                                  \
	{                                                                                    \
		OPT_PROGRESS, 0, "progress-notify", NULL,                                        \
			"also print each revision that is complete"                                  \
	}

#define ABOUT_COMMAND                                                                    \
	"COMMAND runs for each event, one at a time, with ETCDWATCH_TYPE (put or delete),\n" \
	"ETCDWATCH_REVISION, ETCDWATCH_KEY, ETCDWATCH_VALUE, ETCDWATCH_PREV_VALUE and\n"     \
	"ETCDWATCH_LEASE in its environment; those that are NULL are unset. If it fails,\n"  \
	"etcdwatch ends with its exit code."

static int
handle_event(void *arg, const etcdwatch_entry *event)
{
	const Call *call = arg;
	const Variable variables[] = {
		{"ETCDWATCH_TYPE", .text = event->value ? "put" : "delete"},
		{"ETCDWATCH_REVISION", .number = event->mod_revision},
		{"ETCDWATCH_KEY", .text = event->key},
		{"ETCDWATCH_VALUE", .text = event->value},
		{"ETCDWATCH_PREV_VALUE", .text = event->prev_value},
		{"ETCDWATCH_LEASE", .number = event->lease},
		{0},
	};
	int code = print_event(arg, event);

	if (code != EXIT_OK || call->program == NULL || (code = output_flush()) != EXIT_OK)
		return code;
	if ((code = child_run(call->program, variables)) == EXIT_OK)
		return code;

	/* The command writes to our pipe, and may be the first to find it closed. */
	if (output_probe() != EXIT_OK)
		return output_probe();
	return report(code, "\"%s\" failed with code %d on key \"%s\" of revision %" PRId64,
				  call->program[0], code, event->key, event->mod_revision);
}

static etcdwatch_mirror_config
config_of(const Call *call)
{
	etcdwatch_revision_fn on_progress =
		call->options[OPT_PROGRESS] ? print_progress : NULL;

	return (etcdwatch_mirror_config){
		.with_prev = call->options[OPT_PREV_KV] != NULL,
		.on_put = handle_event,
		.on_delete = handle_event,
		.after_load = on_progress,
		.on_progress = on_progress,
		.arg = (void *) call,
	};
}

static int
run_watch(const Call *call)
{
	etcdwatch_mirror_config config = config_of(call);
	int64_t first = parse_number(call, call->options[OPT_REV], "--rev");

	config.keys = parse_keys(call);
	config.changes_only = true;
	config.after_revision = first != 0 ? first - 1 : ETCDWATCH_NOW;
	return follow(call, &config);
}

const Command watch_command = {
	.name = "watch",
	.usage = "KEY [RANGE_END] [-- COMMAND [ARGUMENT]...]",
	.summary = "print changes as they happen",
	.description =
		"Prints PUT or DELETE, the key and the value on three lines. Resumes after a\n"
		"lost connection, and fails if its place in history has been compacted."
		"\n\n" ABOUT_COMMAND,
	.example = "etcdwatch watch --prefix /config/ -- printenv ETCDWATCH_KEY",
	.options =
		(const Option[]){
			PREFIX_OPTION,
			FROM_KEY_OPTION,
			{OPT_REV, 0, "rev", "REVISION", "start with the changes of this revision"},
			{OPT_PREV_KV, 0, "prev-kv", NULL,
			 "also print the key with its previous value"},
			PROGRESS_OPTION,
			LONG_POLL_OPTION,
			{0},
		},
	.min_arguments = 1,
	.max_arguments = 2,
	.takes_program = true,
	.run = run_watch,
};

static int
run_mirror(const Call *call)
{
	etcdwatch_mirror_config config = config_of(call);

	config.keys.prefix = call->arguments[0];
	return follow(call, &config);
}

const Command mirror_command = {
	.name = "mirror",
	.usage = "PREFIX [-- COMMAND [ARGUMENT]...]",
	.summary = "print the keys under a prefix, then every change",
	.description =
		"Prints events as watch does, starting with a put for each key. After a\n"
		"compaction it prints the keys again, and a delete for each that has\n"
		"vanished, so applying the output always gives a true copy."
		"\n\n" ABOUT_COMMAND,
	.example = "etcdwatch mirror --json /config/",
	.options = (const Option[]){PROGRESS_OPTION, LONG_POLL_OPTION, {0}},
	.min_arguments = 1,
	.max_arguments = 1,
	.takes_program = true,
	.run = run_mirror,
};
