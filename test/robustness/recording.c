/*
 * recording.c
 *	  The text form of a recording.
 *
 * Each line is an era, an operation, or (indented) an item of the operation above
 * it: a word, then name=value for each field that is not 0. "#" starts a comment.
 */
#include "recording.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define BLANKS " \t\n"

typedef struct Field
{
	const char *name; /* NULL for the word that begins the line */
	size_t offset;
	const char *const *words; /* the names of an enum's values */
	bool is_key;
} Field;

typedef struct Layout
{
	const Field *fields;
	size_t count;
} Layout;

static const char *const endings[] = {"none", "restart", "crash", "failover", NULL};
static const char *const actions[] = {
	"put",	 "delete",	"same",	 "exists", "holds", "differs", "absent", "clear",
	"fetch", "compare", "entry", "if",	   "then",	"else",	   "answer", NULL};
static const char *const compared[] = {"version", "create", "mod",
									   "value",	  "lease",	NULL};
static const char *const relations[] = {"equal", "greater", "less", "unequal", NULL};
static const char *const kinds[] = {"write", "request", "revision", "get",	   "range",
									"page",	 "copy",	"watch",	"compact", "grant",
									"renew", "revoke",	"listen",	NULL};
static const char *const outcomes[] = {"ok",	"unknown", "failed", "WL001", "WL002",
									   "WL003", "WL004",   "busy",	 "error", NULL};

#define FIELD(type, member) .name = #member, .offset = offsetof(type, member)
#define CURSOR_FIELD(label, member) .name = (label), .offset = offsetof(Op, cursor.member)

static const Field era_fields[] = {
	{FIELD(Era, ending), .words = endings},
	{FIELD(Era, async)},
	{FIELD(Era, opening)},
};

static const Field item_fields[] = {
	{.offset = offsetof(Item, action), .words = actions},
	{FIELD(Item, key), .is_key = true},
	{FIELD(Item, last), .is_key = true},
	{FIELD(Item, field), .words = compared},
	{FIELD(Item, relation), .words = relations},
	{FIELD(Item, revision)},
	{FIELD(Item, value)},
	{FIELD(Item, prev)},
	{FIELD(Item, create)},
	{FIELD(Item, version)},
	{FIELD(Item, lease)},
	{FIELD(Item, count)},
	{FIELD(Item, flag)},
};

static const Field op_fields[] = {
	{.offset = offsetof(Op, kind), .words = kinds},
	{FIELD(Op, client)},
	{FIELD(Op, era)},
	{FIELD(Op, standby)},
	{FIELD(Op, gateway)},
	{FIELD(Op, start)},
	{FIELD(Op, commit)},
	{FIELD(Op, end)},
	{CURSOR_FIELD("cursor", revision)},
	{CURSOR_FIELD("after_key", key), .is_key = true},
	{CURSOR_FIELD("origin", origin)},
	{CURSOR_FIELD("obtained", obtained)},
	{CURSOR_FIELD("witness", witness)},
	{FIELD(Op, first), .is_key = true},
	{FIELD(Op, last), .is_key = true},
	{FIELD(Op, limit)},
	{FIELD(Op, bare)},
	{FIELD(Op, split)},
	{FIELD(Op, with_prev)},
	{FIELD(Op, audit)},
	{FIELD(Op, flushed)},
	{FIELD(Op, lease)},
	{FIELD(Op, ttl)},
	{FIELD(Op, batch)},
	{FIELD(Op, follows)},
	{FIELD(Op, outcome), .words = outcomes},
	{FIELD(Op, revision)},
	{FIELD(Op, wrote)},
	{FIELD(Op, revision_key), .is_key = true},
	{FIELD(Op, more)},
	{FIELD(Op, token)},
};

static const Layout era_layout = {era_fields, lengthof(era_fields)};
static const Layout item_layout = {item_fields, lengthof(item_fields)};
static const Layout op_layout = {op_fields, lengthof(op_fields)};

Item *
op_add(Op *op, int64_t action, int64_t key)
{
	Item *item = APPEND(op->items, op->item_count);

	item->action = action;
	item->key = key;
	return item;
}

static void
print_line(const char *lead, const void *record, Layout layout, FILE *file)
{
	fputs(lead, file);
	for (const Field *field = layout.fields; field < layout.fields + layout.count;
		 field++)
	{
		int64_t value = *(const int64_t *) ((const char *) record + field->offset);

		if (field->name && value == 0)
			continue;
		if (field->name)
			fprintf(file, " %s=", field->name);
		if (field->words)
			fputs(field->words[value], file);
		else if (field->is_key)
			fputs(key_name(value), file);
		else
			fprintf(file, "%" PRId64, value);
	}
	fputc('\n', file);
}

void
op_print(const Op *op, size_t max_items, FILE *file)
{
	print_line("", op, op_layout, file);
	for (size_t i = 0; i < op->item_count && i < max_items; i++)
		print_line("  ", &op->items[i], item_layout, file);
	if (op->item_count > max_items)
		fprintf(file, "  # and %zu more\n", op->item_count - max_items);
}

bool
recording_save(const Recording *recording, const char *path)
{
	FILE *file = fopen(path, "w");
	bool written;

	if (file == NULL)
		return false;
	for (size_t i = 0; i < recording->era_count; i++)
		print_line("era", &recording->eras[i], era_layout, file);
	for (size_t i = 0; i < recording->op_count; i++)
		op_print(&recording->ops[i], SIZE_MAX, file);
	written = !ferror(file);
	return fclose(file) == 0 && written;
}

static bool
parse_value(const Field *field, const char *text, void *record)
{
	int64_t *value = (int64_t *) ((char *) record + field->offset);
	char *end;

	if (field->words)
	{
		for (*value = 0; field->words[*value]; ++*value)
		{
			if (strcmp(field->words[*value], text) == 0)
				return true;
		}
		return false;
	}
	if (field->is_key)
		return (*value = key_named(text)) != 0;
	*value = strtoll(text, &end, 10);
	return end != text && *end == '\0' && *value >= GARBLED_VALUE && *value < NEVER / 4;
}

/* Parses the rest of the line that strtok is in. */
static bool
parse_fields(void *record, Layout layout)
{
	for (char *name; (name = strtok(NULL, BLANKS)) != NULL;)
	{
		char *equals = strchr(name, '=');
		size_t i = 0;

		if (equals == NULL)
			return false;
		*equals = '\0';
		while (i < layout.count &&
			   !(layout.fields[i].name && strcmp(layout.fields[i].name, name) == 0))
			i++;
		if (i == layout.count || !parse_value(&layout.fields[i], equals + 1, record))
			return false;
	}
	return true;
}

static bool
parse_item(Recording *recording, const char *word)
{
	Item *item;

	if (recording->op_count == 0)
		return false;
	item = op_add(&recording->ops[recording->op_count - 1], 0, 0);
	return parse_value(item_fields, word, item) && parse_fields(item, item_layout) &&
		   (item->key != 0) == (item->action < ITEM_IF);
}

static bool
parse_op(Recording *recording, const char *word)
{
	Op *op = APPEND(recording->ops, recording->op_count);
	uint64_t eras = recording->era_count;

	return parse_value(op_fields, word, op) && parse_fields(op, op_layout) && eras > 0 &&
		   (uint64_t) op->era <= eras && (uint64_t) op->cursor.origin <= eras &&
		   (op == recording->ops || op[-1].end <= op->end);
}

static bool
parse_line(Recording *recording, char *line)
{
	const char *word;

	line[strcspn(line, "#")] = '\0';
	word = strtok(line, BLANKS);
	if (word == NULL)
		return true;
	if (word != line)
		return parse_item(recording, word);
	if (strcmp(word, "era") == 0)
		return parse_fields(APPEND(recording->eras, recording->era_count), era_layout);
	return parse_op(recording, word);
}

void
recording_load(Recording *recording, const char *path)
{
	FILE *file = fopen(path, "r");
	char line[1024];

	if (file == NULL)
		die("could not open \"%s\": %s", path, strerror(errno));
	for (size_t number = 1; fgets(line, sizeof(line), file); number++)
	{
		if (!parse_line(recording, line))
			die("%s:%zu: malformed or out of order", path, number);
	}
	if (ferror(file) || recording->op_count == 0)
		die("could not read any operation from \"%s\"", path);
	fclose(file);
}

void
recording_free(Recording *recording)
{
	for (size_t i = 0; i < recording->op_count; i++)
		free(recording->ops[i].items);
	free(recording->ops);
	free(recording->eras);
	*recording = (Recording){0};
}
