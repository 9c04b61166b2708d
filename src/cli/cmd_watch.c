/*
 * cmd_watch.c
 *	  watch, mirror, and the consumers that they can be.
 */
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

#include "arguments.h"
#include "bytes.h"
#include "child.h"
#include "follow.h"
#include "output.h"
#include "report.h"

/* Few, so that a consumer that is killed runs its COMMAND again for few. */
#define EVENTS_BETWEEN_ACKS 100

#define CONSUMER_OPTION                                                                  \
	{                                                                                    \
		OPT_CONSUMER, 0, "consumer", "NAME",                                             \
			"keep the place on the server, and resume there"                             \
	}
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
handle_event(void *arg, const etcdwatch_kv *event)
{
	const Call *call = arg;
	const Variable variables[] = {
		{"ETCDWATCH_TYPE", .bytes = etcdwatch_text(event->value.data ? "put" : "delete")},
		{"ETCDWATCH_REVISION", .number = event->mod_revision},
		{"ETCDWATCH_KEY", .bytes = event->key},
		{"ETCDWATCH_VALUE", .bytes = event->value},
		{"ETCDWATCH_PREV_VALUE", .bytes = event->prev_value},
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
	return report_key(code, event->key,
					  "of revision %" PRId64 " made \"%s\" fail with code %d",
					  event->mod_revision, call->program[0], code);
}

static int
handle_text_event(void *arg, const etcdwatch_entry *entry)
{
	etcdwatch_kv event = etcdwatch_entry_kv(entry);

	return handle_event(arg, &event);
}

/* A consumer acknowledges only what has left our buffer. */
static int
handle_progress(void *arg, int64_t revision)
{
	const Call *call = arg;
	int code = call->options[OPT_PROGRESS] ? print_progress(arg, revision) : EXIT_OK;

	return code == EXIT_OK && call->options[OPT_CONSUMER] ? output_flush() : code;
}

static int
follow_spans(const Call *call, etcdwatch_mirror_config *config,
			 etcdwatch_mirror_extras *extras)
{
	Call follower = *call;
	etcdwatch_server server;
	int code = report_call(call, etcdwatch_probe(call->client, &server));

	if (code != EXIT_OK)
		return code;
	etcdwatch_client_disconnect(call->client);

	config->with_prev = call->options[OPT_PREV_KV] != NULL;
	config->after_load = config->on_progress = handle_progress;
	config->arg = (void *) call;
	extras->consumer = call->options[OPT_CONSUMER];
	if (takes_bytes(&server))
		extras->on_kv = handle_event;
	else
		config->on_put = config->on_delete = handle_text_event;
	if (!server.has_bytes && extras->start_revision != 0)
	{
		config->after_revision = extras->start_revision - 1;
		extras->start_revision = 0;
	}
	if (extras->consumer != NULL && call->program != NULL)
		follower.connection.page_rows = EVENTS_BETWEEN_ACKS;
	return follow(&follower, config, extras);
}

static int
run_watch(const Call *call)
{
	etcdwatch_mirror_config config = {.changes_only = true};
	etcdwatch_mirror_extras extras = {
		.start_revision = parse_number(call, call->options[OPT_REV], "--rev")};
	etcdwatch_span *spans;
	int code;

	if (call->options[OPT_CONSUMER] && !call->options[OPT_PREFIX])
		usage_error(call, "--consumer needs --prefix");
	if (extras.start_revision == 0)
		config.after_revision = ETCDWATCH_NOW;
	extras.spans = spans = parse_spans(call, &extras.span_count);
	code = follow_spans(call, &config, &extras);
	free(spans);
	return code;
}

const Command watch_command = {
	.name = "watch",
	.usage = "KEY [RANGE_END] [-- COMMAND [ARGUMENT]...]",
	.summary = "print changes as they happen",
	.description =
		"Prints PUT or DELETE, the key and the value on three lines. Resumes after a\n"
		"lost connection, and fails if its place in history has been compacted. With\n"
		"--prefix, each argument is a prefix."
		"\n\n" ABOUT_COMMAND,
	.example = "etcdwatch watch --prefix /config/ -- printenv ETCDWATCH_KEY",
	.options =
		(const Option[]){
			PREFIX_OPTION,
			FROM_KEY_OPTION,
			{OPT_REV, 0, "rev", "REVISION", "start with the changes of this revision"},
			{OPT_PREV_KV, 0, "prev-kv", NULL,
			 "also print the key with its previous value"},
			CONSUMER_OPTION,
			PROGRESS_OPTION,
			LONG_POLL_OPTION,
			{0},
		},
	.min_arguments = 1,
	.max_arguments = INT_MAX,
	.is_endless = true,
	.takes_program = true,
	.run = run_watch,
};

static int
run_mirror(const Call *call)
{
	Call prefixes = *call;
	etcdwatch_mirror_extras extras = {0};
	etcdwatch_span *spans;
	int code;

	prefixes.options[OPT_PREFIX] = "";
	extras.spans = spans = parse_spans(&prefixes, &extras.span_count);
	code = follow_spans(call, &(etcdwatch_mirror_config){0}, &extras);
	free(spans);
	return code;
}

const Command mirror_command = {
	.name = "mirror",
	.usage = "PREFIX... [-- COMMAND [ARGUMENT]...]",
	.summary = "print the keys under a prefix, then every change",
	.description =
		"Prints events as watch does, starting with a put for each key. After a\n"
		"compaction it prints the keys again, and a delete for each that has\n"
		"vanished, so applying the output always gives a true copy."
		"\n\n" ABOUT_COMMAND,
	.example = "etcdwatch mirror --json /config/",
	.options = (const Option[]){CONSUMER_OPTION, PROGRESS_OPTION, LONG_POLL_OPTION, {0}},
	.min_arguments = 1,
	.max_arguments = INT_MAX,
	.is_endless = true,
	.takes_program = true,
	.run = run_mirror,
};

static int
run_consumer_list(const Call *call)
{
	return report_call(call, etcdwatch_consumers(call->client, print_row, (void *) call));
}

const Command consumer_list_command = {
	.name = "consumer list",
	.usage = "",
	.summary = "print the named consumers",
	.description = "Prints the view etcdwatch.consumers, with the lag in seconds.",
	.example = "etcdwatch consumer list --json",
	.run = run_consumer_list,
};

static int
run_consumer_drop(const Call *call)
{
	const char *name = call->arguments[0].data;
	int code = report_call(call, etcdwatch_consumer_drop(call->client, name));

	return code != EXIT_OK ? code
						   : print_result(call, json_pack("{ss}", "name", name), "OK");
}

const Command consumer_drop_command = {
	.name = "consumer drop",
	.usage = "NAME",
	.summary = "forget a named consumer",
	.description = "The history that it has pending is no longer kept for it.",
	.example = "etcdwatch consumer drop indexer",
	.min_arguments = 1,
	.max_arguments = 1,
	.run = run_consumer_drop,
};
