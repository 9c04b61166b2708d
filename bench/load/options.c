#include "options.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "buffer.h"

Options options = {
	.clients = 1,
	.seconds = 1,
	.prefix = "/k/",
	.keys = 100000,
	.stride = 1,
	.size = 256,
	.batch = 1,
	.leases = 1,
};

typedef struct Option
{
	const char *name;
	const char **text;
	double *real;
	int64_t *integer;
	int64_t minimum;
} Option;

static const Option known[] = {
	{"postgres", .text = &options.postgres},
	{"etcd", .integer = &options.etcd, .minimum = 1},
	{"standby", .text = &options.standby},
	{"connections", .integer = &options.connections},
	{"tls", .integer = &options.tls},
	{"json", .integer = &options.json},
	{"recipe", .integer = &options.recipe},
	{"bytes", .integer = &options.bytes},
	{"packed", .integer = &options.packed},
	{"consumer", .integer = &options.consumer},
	{"prefixes", .integer = &options.prefixes},
	{"periods", .integer = &options.periods},
	{"token", .text = &options.token},
	{"clients", .integer = &options.clients, .minimum = 1},
	{"watchers", .integer = &options.watchers},
	{"warmup", .real = &options.warmup},
	{"warmup_items", .integer = &options.warmup_items},
	{"seconds", .real = &options.seconds},
	{"count", .integer = &options.count},
	{"prefix", .text = &options.prefix},
	{"keys", .integer = &options.keys, .minimum = 1},
	{"stride", .integer = &options.stride, .minimum = 1},
	{"size", .integer = &options.size, .minimum = 1},
	{"batch", .integer = &options.batch, .minimum = 1},
	{"revision", .integer = &options.revision},
	{"keys_only", .integer = &options.keys_only},
	{"split", .integer = &options.split},
	{"leases", .integer = &options.leases, .minimum = 1},
};

static void
assign(const Option *option, const char *value)
{
	char *end;
	double number;

	if (option->text != NULL)
	{
		*option->text = value;
		return;
	}

	/* A double holds every revision exactly. */
	number = strtod(value, &end);
	if (end == value || *end != '\0' ||
		!(number >= (double) option->minimum && number <= 0x1p53))
		errx(2, "invalid value \"%s\" for %s", value, option->name);
	if (option->real != NULL)
		*option->real = number;
	else
		*option->integer = (int64_t) number;
}

static const Option *
find(const char *name)
{
	for (size_t i = 0; i < sizeof known / sizeof *known; i++)
		if (strcmp(known[i].name, name) == 0)
			return &known[i];
	errx(2, "unknown option \"%s\"", name);
}

void
options_parse(int count, char **arguments)
{
	options.statements = (const char **) allocate(count, sizeof(char *));
	for (int i = 0; i < count; i++)
	{
		char *value = arguments[i];
		const char *name = strsep(&value, "=");

		if (value == NULL)
			errx(2, "\"%s\" is not of the form NAME=VALUE", name);
		if (strcmp(name, "sql") == 0)
			options.statements[options.statement_count++] = value;
		else
			assign(find(name), value);
	}
	if ((options.postgres == NULL) == (options.etcd == 0))
		errx(2, "give either postgres=CONNINFO or etcd=PORT");
}
