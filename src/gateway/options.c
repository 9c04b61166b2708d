/*
 * options.c
 *	  The gateway's command line.
 *
 * The options for the database are the command's.  The others have etcd's names where
 * they mean the same, and take values as Go writes them.  The manual page is made from
 * --help.
 */
#include <ctype.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "etcdwatch.h"
#include "log.h"
#include "net/settings.h"
#include "net/url.h"
#include "options.h"

#define EXIT_USAGE 2
#define OPTION_BASE 256 /* getopt_long returns this plus the index of a long option */
#define MAX_NUMBER 1000000000
#define MAX_DURATION_MS 1e12

typedef enum Kind
{
	KIND_SWITCH,  /* bool */
	KIND_TEXT,	  /* const char * */
	KIND_LIST,	  /* char **, from words with commas between them */
	KIND_NUMBER,  /* size_t */
	KIND_DURATION /* int64_t, in milliseconds */
} Kind;

typedef struct Option
{
	const char *name;
	const char *argument;
	char letter;
	Kind kind;
	void *place;
	const char *help; /* NULL for an older name of another option */
} Option;

static const char *log_level = "info";
static bool wants_help;
static bool wants_version;

static const Option options[] = {
	{"dbname", "DBNAME", 'd', KIND_TEXT, &settings.service.dbname,
	 "database name, connection string or URI"},
	{"host", "HOST", 'h', KIND_TEXT, &settings.service.host,
	 "server host or socket directory"},
	{"port", "PORT", 'p', KIND_TEXT, &settings.service.port, "server port"},
	{"username", "USER", 'U', KIND_TEXT, &settings.service.user, "database user"},
	{"listen-client-urls", "URLS", 0, KIND_LIST, &settings.listen_client_urls,
	 "where to listen"},
	{"advertise-client-urls", "URLS", 0, KIND_LIST,
	 &settings.service.advertise_client_urls,
	 "the member's URLs, if not the one that a client used"},
	{"name", "NAME", 0, KIND_TEXT, &settings.service.name, "the member's name"},
	{"cert-file", "FILE", 0, KIND_TEXT, &settings.cert_file, "certificate for https"},
	{"key-file", "FILE", 0, KIND_TEXT, &settings.key_file, "its private key"},
	{"trusted-ca-file", "FILE", 0, KIND_TEXT, &settings.trusted_ca_file,
	 "admit only clients with a certificate from these authorities"},
	{"client-cert-auth", NULL, 0, KIND_SWITCH, &settings.client_cert_auth,
	 "likewise; with --logins, a certificate's name is the user"},
	{"logins", NULL, 0, KIND_SWITCH, &settings.service.logins,
	 "clients log in as PostgreSQL's roles"},
	{"auth-token-ttl", "TIME", 0, KIND_DURATION, &settings.service.token_ttl_ms,
	 "how long a token lasts"},
	{"insecure-allow-anyone", NULL, 0, KIND_SWITCH, &settings.allow_anyone,
	 "listen beyond loopback without certificates or logins"},
	{"host-whitelist", "NAMES", 0, KIND_LIST, &settings.host_whitelist,
	 "more host names that plain HTTP requests may use, or *"},
	{"max-request-bytes", "N", 0, KIND_NUMBER, &settings.service.max_request_bytes,
	 "largest write"},
	{"max-txn-ops", "N", 0, KIND_NUMBER, &settings.service.max_txn_ops,
	 "most operations in a transaction"},
	{"max-watchers", "N", 0, KIND_NUMBER, &settings.service.max_watchers,
	 "most watchers"},
	{"max-connections", "N", 0, KIND_NUMBER, &settings.max_connections,
	 "most connections of clients"},
	{"max-calls", "N", 0, KIND_NUMBER, &settings.max_calls,
	 "most calls and streams in progress"},
	{"max-concurrent-streams", "N", 0, KIND_NUMBER, &settings.max_concurrent_streams,
	 "most of them on one connection"},
	{"read-timeout", "TIME", 0, KIND_DURATION, &settings.read_timeout_ms,
	 "how long a request may take to arrive"},
	{"idle-timeout", "TIME", 0, KIND_DURATION, &settings.idle_timeout_ms,
	 "how long a connection without calls is kept"},
	{"watch-progress-notify-interval", "TIME", 0, KIND_DURATION,
	 &settings.service.progress_notify_interval_ms,
	 "between reports to an idle watcher that asks for them"},
	{"experimental-watch-progress-notify-interval", "TIME", 0, KIND_DURATION,
	 &settings.service.progress_notify_interval_ms, NULL},
	{"log-level", "LEVEL", 0, KIND_TEXT, &log_level, "debug, info, warn or error"},
	{"help", NULL, 0, KIND_SWITCH, &wants_help, "show this help"},
	{"version", NULL, 'V', KIND_SWITCH, &wants_version, "show the version"},
};

#define OPTION_COUNT (sizeof(options) / sizeof(options[0]))

static _Noreturn void usage_error(const char *format, ...) PRINTF_LIKE(1);

static void
usage_error(const char *format, ...)
{
	va_list arguments;

	fputs("etcdwatch-gateway: ", stderr);
	va_start(arguments, format);
	vfprintf(stderr, format, arguments);
	va_end(arguments);
	fputs("\nTry \"etcdwatch-gateway --help\".\n", stderr);
	exit(EXIT_USAGE);
}

static void
print_default(const Option *option)
{
	if (option->kind == KIND_NUMBER)
		printf(" (%zu)", *(size_t *) option->place);
	else if (option->kind == KIND_DURATION)
		printf(" (%" PRId64 "s)", *(int64_t *) option->place / 1000);
	else if (option->kind == KIND_TEXT && *(char **) option->place != NULL)
		printf(" (%s)", *(char **) option->place);
	else if (option->kind == KIND_LIST && *(char ***) option->place != NULL)
		printf(" (%s)", **(char ***) option->place);
}

static void
print_help(void)
{
	puts(
		"etcdwatch-gateway - serve etcd's v3 API from PostgreSQL\n"
		"\nUsage:\n  etcdwatch-gateway [OPTION]...\n"
		"\nIt serves gRPC and JSON, and /health, /livez, /readyz, /metrics and /version,\n"
		"from a database with the etcdwatch extension. It keeps no state, so any number\n"
		"of gateways can serve one database.\n"
		"\nThe connection follows libpq's conventions: PGHOST, PGDATABASE and the other\n"
		"variables, ~/.pgpass and service files. Given several hosts, it follows the\n"
		"primary.\n"
		"\nA URL is http://HOST:PORT, https://HOST:PORT or unix://PATH, and a list has\n"
		"commas. A TIME is seconds, or like 500ms or 1m30s. Certificates are loaded again\n"
		"when their files change. SIGTERM lets the requests in progress finish.\n"
		"\nOptions:");
	for (const Option *option = options; option < options + OPTION_COUNT; option++)
	{
		char letter[5] = "    ";
		char term[64];

		if (option->help == NULL)
			continue;
		if (option->letter != 0)
			snprintf(letter, sizeof(letter), "-%c, ", option->letter);
		snprintf(term, sizeof(term), "--%s%s%s", option->name,
				 option->argument ? "=" : "", option->argument ? option->argument : "");
		printf("  %s%-28s  %s", letter, term, option->help);
		print_default(option);
		putchar('\n');
	}
	puts("\nExit codes:\n  0  stopped by SIGTERM or SIGINT\n  1  could not start\n"
		 "  2  wrong command line\n"
		 "\nExample:\n  etcdwatch-gateway --dbname app &\n  etcdctl put /a 1");
}

static bool
parse_switch(const Option *option, const char *text)
{
	if (text == NULL || strcasecmp(text, "true") == 0 || strcmp(text, "1") == 0)
		return true;
	if (strcasecmp(text, "false") != 0 && strcmp(text, "0") != 0)
		usage_error("--%s is true or false, not \"%s\"", option->name, text);
	return false;
}

/* A second list replaces the first.  The words share the list's memory. */
static char **
parse_list(const Option *option, const char *text)
{
	static char **lists[OPTION_COUNT];
	size_t room = (strlen(text) / 2 + 2) * sizeof(char *);
	char **words = allocated(realloc(lists[option - options], room + strlen(text) + 1));
	char *rest = memcpy((char *) words + room, text, strlen(text) + 1);
	size_t count = 0;

	lists[option - options] = words;
	while ((words[count] = strtok_r(rest, ", ", &rest)) != NULL)
		count++;
	if (count == 0)
		usage_error("--%s must not be empty", option->name);
	return words;
}

static size_t
parse_number(const Option *option, const char *text)
{
	char *end;
	uintmax_t number = strtoumax(text, &end, 10);

	if (!isdigit((unsigned char) text[0]) || *end != '\0' || number < 1 ||
		number > MAX_NUMBER)
		usage_error("--%s must be a number from 1 to %d, not \"%s\"", option->name,
					MAX_NUMBER, text);
	return number;
}

static int64_t
parse_duration_ms(const Option *option, const char *text)
{
	const char *rest = text;
	double total = 0;

	while (isdigit((unsigned char) *rest))
	{
		char *unit;
		double amount = strtod(rest, &unit);
		size_t length = strspn(unit, "hms");

		if (length == 2 && strncmp(unit, "ms", 2) == 0)
			total += amount;
		else if (length == 1 || (*unit == '\0' && rest == text))
			total += amount * (*unit == 'h' ? 3600e3 : *unit == 'm' ? 60e3 : 1e3);
		else
			break;
		rest = unit + length;
	}
	if (*rest != '\0' || total < 1 || total > MAX_DURATION_MS)
		usage_error("--%s must be seconds, or a time like 500ms or 1m30s, not \"%s\"",
					option->name, text);
	return (int64_t) total;
}

static void
take_option(const Option *option, const char *text)
{
	switch (option->kind)
	{
		case KIND_SWITCH:
			*(bool *) option->place = parse_switch(option, text);
			break;
		case KIND_TEXT:
			*(const char **) option->place = text;
			break;
		case KIND_LIST:
			*(char ***) option->place = parse_list(option, text);
			break;
		case KIND_NUMBER:
			*(size_t *) option->place = parse_number(option, text);
			break;
		case KIND_DURATION:
			*(int64_t *) option->place = parse_duration_ms(option, text);
			break;
	}
}

static const Option *
find_option(int found, const char *word)
{
	if (found == ':')
		usage_error("option \"%s\" needs a value", word);
	for (size_t i = 0; i < OPTION_COUNT; i++)
		if (found == options[i].letter || found == OPTION_BASE + (int) i)
			return &options[i];
	usage_error("unknown option \"%.*s\"", (int) strcspn(word, "="), word);
}

static void
check_settings(void)
{
	Url url;

	if (!log_set_level(log_level))
		usage_error("--log-level is debug, info, warn or error, not \"%s\"", log_level);
	if ((settings.cert_file == NULL) != (settings.key_file == NULL))
		usage_error("--cert-file and --key-file go together");
	if (settings.client_cert_auth && settings.trusted_ca_file == NULL)
		usage_error("--client-cert-auth needs --trusted-ca-file");
	if (settings.trusted_ca_file != NULL && settings.cert_file == NULL)
		usage_error("--trusted-ca-file needs --cert-file and --key-file");
	for (char **text = settings.service.advertise_client_urls; text && *text; text++)
		if (!url_parse(*text, &url))
			usage_error("--advertise-client-urls takes URLs, not \"%s\"", *text);
}

void
read_options(int argc, char **argv)
{
	struct option names[OPTION_COUNT + 1] = {0};

	for (size_t i = 0; i < OPTION_COUNT; i++)
		names[i] = (struct option){
			options[i].name, options[i].argument ? required_argument : optional_argument,
			NULL, OPTION_BASE + (int) i};
	for (;;)
	{
		const char *word = argv[optind];
		int found = getopt_long(argc, argv, "+:d:h:p:U:V", names, NULL);

		if (found == -1)
			break;
		take_option(find_option(found, word), optarg);
		if (wants_help)
			print_help();
		if (wants_version)
			puts("etcdwatch-gateway " ETCDWATCH_VERSION " (etcd API " ETCD_VERSION ")");
		if (wants_help || wants_version)
			exit(EXIT_SUCCESS);
	}
	if (optind < argc)
		usage_error("unexpected argument \"%s\"", argv[optind]);
	check_settings();
}
