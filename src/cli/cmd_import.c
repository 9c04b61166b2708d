/*
 * cmd_import.c
 *	  import.
 */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "arguments.h"
#include "export.h"
#include "output.h"
#include "report.h"

#define BATCH_KEYS 2000
#define BATCH_BYTES (4 << 20)

/* Overwrites the line that the last call left, on a terminal only. */
#define show_progress(...)                                                               \
	(isatty(STDERR_FILENO) ? (void) fprintf(stderr, "\r\033[K" __VA_ARGS__) : (void) 0)

/* Sends the keys from *done on, as many as suit one statement. */
static etcdwatch_status
put_batch(etcdwatch_client *client, const Export *export, size_t *done)
{
	const char *keys[BATCH_KEYS + 1];
	const char *values[BATCH_KEYS + 1];
	size_t bytes = 0;
	size_t count = 0;

	for (; *done < export->count && count < BATCH_KEYS && bytes < BATCH_BYTES; ++*done)
	{
		keys[count] = export->keys[*done];
		values[count] = export->values[*done];
		bytes += strlen(values[count++]);
	}
	keys[count] = values[count] = NULL;
	return etcdwatch_put_many(client, keys, values);
}

static int
put_all(const Call *call, const Export *export)
{
	etcdwatch_status status = etcdwatch_begin(call->client);
	size_t done = 0;

	while (status == ETCDWATCH_OK && done < export->count)
	{
		show_progress("sent %zu of %zu keys (%zu%%)", done, export->count,
					  100 * done / export->count);
		status = put_batch(call->client, export, &done);
	}
	if (status != ETCDWATCH_OK)
	{
		show_progress();
		return report(report_call(call, status), "nothing was imported");
	}
	show_progress("committing %zu keys", done);
	status = etcdwatch_commit(call->client);
	show_progress();
	return report_call(call, status);
}

static int
read_source(Export *export, const char *path)
{
	bool is_stdin = path == NULL || strcmp(path, "-") == 0;
	FILE *file = is_stdin ? stdin : fopen(path, "r");
	int code;

	export->source = is_stdin ? "standard input" : path;
	if (file == NULL)
		return report(EXIT_ERROR, "could not open \"%s\": %s", path, strerror(errno));
	show_progress("reading %s\n", export->source);
	code = export_read(export, file);
	if (!is_stdin)
		fclose(file);
	return code != EXIT_OK ? report(code, "nothing was imported") : code;
}

static int
run_import(const Call *call)
{
	Export export = {
		.binary_keys =
			parse_choice(call, OPT_BINARY_KEYS, (const char *[]){"refuse", "skip", NULL}),
		.binary_values = parse_choice(call, OPT_BINARY_VALUES,
									  (const char *[]){"refuse", "skip", "base64", NULL}),
		.leased = parse_choice(call, OPT_LEASED,
							   (const char *[]){"refuse", "skip", "detach", NULL}),
		.all_may_be_empty = call->options[OPT_EMPTY_VALUES] != NULL,
	};
	int code = read_source(&export, call->arguments[0]);

	if (code == EXIT_OK)
		code = put_all(call, &export);
	if (code == EXIT_OK)
		code = print_result(
			call,
			json_pack("{sI sI sI sI}", "imported", (json_int_t) export.count, "skipped",
					  (json_int_t) export.skipped, "base64", (json_int_t) export.encoded,
					  "detached", (json_int_t) export.detached),
			"imported %zu, skipped %zu, kept in base64 %zu, detached from leases %zu",
			export.count, export.skipped, export.encoded, export.detached);
	export_free(&export);
	return code;
}

const Command import_command = {
	.name = "import",
	.usage = "[FILE]",
	.summary = "load keys that were exported from etcd",
	.description =
		"Reads the output of \"etcdctl get --prefix KEY -w json\" from FILE or\n"
		"standard input, and puts all of its keys in one revision, or none. Keys that\n"
		"exist are overwritten. Revisions and versions start anew. By default, a key\n"
		"or value that is not UTF-8 text, or a key that has a lease, stops the\n"
		"import.",
	.example = "etcdwatch import --leased=skip etcd.json",
	.options =
		(const Option[]){
			{OPT_BINARY_KEYS, 0, "binary-keys", "HOW", "refuse or skip"},
			{OPT_BINARY_VALUES, 0, "binary-values", "HOW",
			 "refuse, skip, or base64 to store them encoded"},
			{OPT_LEASED, 0, "leased", "HOW",
			 "refuse, skip, or detach to keep them for good"},
			{OPT_EMPTY_VALUES, 0, "empty-values", NULL,
			 "accept an export whose values are all empty"},
			{0},
		},
	.max_arguments = 1,
	.run = run_import,
};
