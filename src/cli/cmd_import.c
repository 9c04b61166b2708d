/*
 * cmd_import.c
 *	  import.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "arguments.h"
#include "bytes.h"
#include "export.h"
#include "input.h"
#include "loader.h"
#include "output.h"
#include "report.h"

/* Time enough to point the holders at the new server. */
#define DEFAULT_LEASE_TTL "10m"

/* What to do with binary data or a lease.  In the order of the options' choices. */
typedef enum Remedy
{
	REMEDY_KEEP,
	REMEDY_REFUSE,
	REMEDY_SKIP,
	REMEDY_ADAPT /* store the value in base64; drop the lease */
} Remedy;

typedef struct Import
{
	Remedy binary_keys;
	Remedy binary_values;
	Remedy leased;
	Export export;
	Loader loader;

	size_t skipped;
	size_t encoded;
	size_t detached;
} Import;

/* On a terminal only.  The next line, of any kind, overwrites it. */
static void
show_progress(const char *state, size_t keys)
{
	if (isatty(STDERR_FILENO) && state != NULL)
		fprintf(stderr, "\033[K%s %zu keys\r", state, keys);
	else if (isatty(STDERR_FILENO))
		fputs("\033[K", stderr);
}

/* The remedy for a key that does not go in, and why; or REMEDY_KEEP. */
static Remedy
judge(const Import *import, const etcdwatch_kv *kv, const char **reason)
{
	const struct
	{
		Remedy remedy;
		const char *skipping;
		const char *refusal;
	} rules[] = {
		{import->binary_keys && !is_text(kv->key) ? import->binary_keys : REMEDY_KEEP,
		 "is skipped: it is not text", "is not UTF-8 text; use --binary-keys=skip"},
		{import->binary_values && !is_text(kv->value) ? import->binary_values
													  : REMEDY_KEEP,
		 "is skipped: its value is not text",
		 "has a value that is not UTF-8 text; use --binary-values=skip or"
		 " --binary-values=base64"},
		{kv->lease != 0 ? import->leased : REMEDY_KEEP, "is skipped: it has a lease",
		 "has a lease; use --leased=grant, --leased=skip or --leased=detach"},
	};

	for (Remedy remedy = REMEDY_SKIP; remedy != REMEDY_KEEP; remedy--)
		for (size_t i = 0; i < sizeof(rules) / sizeof(rules[0]); i++)
			if (rules[i].remedy == remedy)
			{
				*reason = remedy == REMEDY_SKIP ? rules[i].skipping : rules[i].refusal;
				return remedy;
			}
	return REMEDY_KEEP;
}

static void
adapt(Import *import, etcdwatch_kv *kv)
{
	if (import->binary_values == REMEDY_ADAPT && !is_text(kv->value))
	{
		char *text = base64_encode(kv->value);

		if (text == NULL)
			exit(report_errno("encode a value"));
		free((char *) kv->value.data);
		kv->value = etcdwatch_text(text);
		import->encoded++;
		report_key(EXIT_OK, kv->key, "keeps its value in base64");
	}
	if (import->leased == REMEDY_ADAPT && kv->lease != 0)
	{
		kv->lease = 0;
		import->detached++;
	}
}

static int
admit(void *arg, etcdwatch_kv *kv)
{
	Import *import = arg;
	const char *reason = NULL;
	Remedy remedy = judge(import, kv, &reason);
	int code;

	if (remedy == REMEDY_KEEP)
	{
		adapt(import, kv);
		code = loader_add(&import->loader, kv);
		if (code == EXIT_OK && import->loader.count == 0)
			show_progress("sent", import->loader.sent);
		return code;
	}
	code = report_key(EXIT_ERROR, kv->key, "%s", reason);
	free((char *) kv->key.data);
	free((char *) kv->value.data);
	if (remedy == REMEDY_REFUSE)
		return export_problem(&import->export, code);
	import->skipped++;
	return EXIT_OK;
}

static int
read_source(Import *import, const char *path)
{
	Scanner *scanner = &import->export.scanner;
	bool is_stdin = path == NULL || strcmp(path, "-") == 0;
	int fd = is_stdin ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
	int code;

	if (fd < 0)
		return report(EXIT_ERROR, "could not open \"%s\": %s", path, strerror(errno));
	scanner->source = is_stdin ? "standard input" : path;
	if ((scanner->file = input_open(fd)) == NULL)
		code = report_errno("read the input");
	else
	{
		code = export_read(&import->export);
		fclose(scanner->file);
	}
	scanner_free(scanner);
	if (!is_stdin)
		close(fd);
	return code;
}

static int
print_summary(const Call *call, const Import *import)
{
	const Loader *loader = &import->loader;
	int code = print_result(
		call,
		json_pack("{sI sI sI sI sI}", "imported", (json_int_t) loader->sent, "skipped",
				  (json_int_t) import->skipped, "base64", (json_int_t) import->encoded,
				  "detached", (json_int_t) import->detached, "leases",
				  (json_int_t) loader->granted),
		"%s %zu, skipped %zu, kept in base64 %zu, detached from leases %zu",
		loader->is_dry ? "would import" : "imported", loader->sent, import->skipped,
		import->encoded, import->detached);

	if (code != EXIT_OK || loader->granted == 0 || call->options[OPT_JSON])
		return code;
	return print_result(
		call, NULL, "%s %zu lease%s for %.15gs; unless renewed, their keys go then",
		loader->is_dry ? "would grant" : "granted", loader->granted,
		loader->granted == 1 ? "" : "s", (double) loader->lease_ttl_ms / 1000);
}

static int
load(const Call *call, Import *import)
{
	Loader *loader = &import->loader;
	int code = loader_begin(loader);
	size_t problems;

	if (code == EXIT_OK)
		code = read_source(import, call->arguments[0].data);
	if (code == EXIT_OK)
		code = loader_send(loader);
	problems = import->export.problems + loader->refusals;
	if (code != EXIT_OK)
		return report(code, "nothing was imported%s",
					  problems > 0 && !loader->is_dry ? "; --dry-run lists every problem"
													  : "");
	if (problems > 0)
		return report(EXIT_ERROR, "found %zu problem%s", problems,
					  problems == 1 ? "" : "s");

	show_progress("committing", loader->sent);
	code = loader_finish(loader);
	show_progress(NULL, 0);
	return code != EXIT_OK ? code : print_summary(call, import);
}

static int
run_import(const Call *call)
{
	const char *ttl = call->options[OPT_LEASE_TTL];
	bool is_dry = call->options[OPT_DRY_RUN] != NULL;
	Import import = {
		.binary_keys = parse_choice(call, OPT_BINARY_KEYS,
									(const char *[]){"keep", "refuse", "skip", NULL}),
		.binary_values =
			parse_choice(call, OPT_BINARY_VALUES,
						 (const char *[]){"keep", "refuse", "skip", "base64", NULL}),
		.leased =
			parse_choice(call, OPT_LEASED,
						 (const char *[]){"grant", "refuse", "skip", "detach", NULL}),
		.export = {.scanner.reads_on = is_dry,
				   .all_may_be_empty = call->options[OPT_EMPTY_VALUES] != NULL,
				   .on_kv = admit,
				   .arg = &import},
		.loader = {.call = call,
				   .is_dry = is_dry,
				   .lease_ttl_ms = parse_duration_ms(call, ttl ? ttl : DEFAULT_LEASE_TTL,
													 "--lease-ttl")},
	};
	etcdwatch_server server;
	int code;

	if (ttl != NULL && import.leased != REMEDY_KEEP)
		usage_error(call, "--lease-ttl needs --leased=grant");
	if ((code = report_call(call, etcdwatch_probe(call->client, &server))) != EXIT_OK)
		return code;
	import.loader.in_bytes = takes_bytes(&server);
	if (!import.loader.in_bytes && import.binary_keys == REMEDY_KEEP)
		import.binary_keys = REMEDY_REFUSE;
	if (!import.loader.in_bytes && import.binary_values == REMEDY_KEEP)
		import.binary_values = REMEDY_REFUSE;

	code = load(call, &import);
	loader_free(&import.loader);
	return code;
}

const Command import_command = {
	.name = "import",
	.usage = "[FILE]",
	.summary = "load keys that were exported from etcd",
	.description =
		"Reads the output of \"etcdctl get --prefix KEY -w json\" or of \"etcdwatch get\n"
		"--json\" from FILE or standard input, and puts all of its keys in one revision,\n"
		"or none. Keys that exist are overwritten. Revisions and versions start anew.\n"
		"Leases are granted under their own IDs, so that their holders can renew them.",
	.example = "etcdwatch import --lease-ttl 1h etcd.json",
	.options =
		(const Option[]){
			{OPT_DRY_RUN, 0, "dry-run", NULL, "list every problem, and change nothing"},
			{OPT_LEASE_TTL, 0, "lease-ttl", "TTL",
			 "time to live of the leases (default: " DEFAULT_LEASE_TTL ")"},
			{OPT_LEASED, 0, "leased", "HOW",
			 "grant, refuse, skip, or detach to keep them for good"},
			{OPT_BINARY_KEYS, 0, "binary-keys", "HOW", "keep, refuse or skip"},
			{OPT_BINARY_VALUES, 0, "binary-values", "HOW",
			 "keep, refuse, skip, or base64 to store them encoded"},
			{OPT_EMPTY_VALUES, 0, "empty-values", NULL,
			 "accept an export whose values are all empty"},
			{0},
		},
	.max_arguments = 1,
	.run = run_import,
};
