/*
 * scanner.c
 *	  Cuts a stream of JSON into values, so that no more than one is in memory.
 *
 * It only finds where a value ends.  jansson judges and decodes it.
 */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "report.h"
#include "scanner.h"

/* Of one value: all but its strings, and those, which may be the largest in base64. */
#define MAX_SYNTAX (1 << 16)
#define MAX_CHARACTERS ((size_t) MAX_VALUE_BYTES / 3 * 4 + MAX_SYNTAX)

#define MARK_START 0xEF

static int
complain(const Scanner *scanner, long newlines, const char *fault, const char *detail)
{
	if (ferror(scanner->file))
		return report_errno("read the input");
	return report(
		EXIT_ERROR,
		"%s, line %ld: %s%s\n"
		"Expected the output of \"etcdctl get -w json\" or \"etcdwatch get --json\".",
		scanner->source, newlines + 1, fault, detail);
}

int
scanner_expected(Scanner *scanner, const char *what)
{
	int next = scanner_peek(scanner);
	char detail[32] = " expected near end of file";

	if (next == '\0')
		return complain(scanner, scanner->newlines, "there is a zero byte",
						"; UTF-16 needs a byte-order mark");
	if (next != EOF)
		snprintf(detail, sizeof(detail),
				 isprint(next) ? " expected near '%c'" : " expected near byte 0x%02x",
				 next);
	return complain(scanner, scanner->newlines, what, detail);
}

/* Each of several files that were appended may have begun with a byte-order mark. */
int
scanner_peek(Scanner *scanner)
{
	FILE *file = scanner->file;
	int next;

	while (isspace(next = getc_unlocked(file)) ||
		   (next == MARK_START && getc_unlocked(file) == 0xBB &&
			getc_unlocked(file) == 0xBF))
		scanner->newlines += next == '\n';
	ungetc(next, file);
	return next;
}

bool
scanner_accept(Scanner *scanner, char wanted)
{
	return scanner_peek(scanner) == wanted && getc_unlocked(scanner->file) != EOF;
}

static inline void
append(Scanner *scanner, int character)
{
	if (scanner->length == scanner->capacity)
	{
		scanner->capacity += scanner->capacity / 2 + MAX_SYNTAX;
		if ((scanner->slice = realloc(scanner->slice, scanner->capacity)) == NULL)
			exit(report_errno("read the input"));
	}
	scanner->slice[scanner->length++] = (char) character;
}

static void
pass_string(Scanner *scanner)
{
	int next;

	while ((next = getc_unlocked(scanner->file)) != EOF && next != '"')
		if (next == '\\')
			getc_unlocked(scanner->file);
}

/* From after the opening quote.  An escape counts as one character. */
static void
copy_string(Scanner *scanner)
{
	size_t start = scanner->length;
	size_t characters = scanner->characters;
	int next;

	while ((next = getc_unlocked(scanner->file)) != EOF && next != '"')
	{
		int followers = next == '\\';

		append(scanner, next);
		for (int i = 0; i < followers && (next = getc_unlocked(scanner->file)) != EOF;
			 i++)
		{
			append(scanner, next);
			followers += i == 0 && next == 'u' ? 4 : 0;
		}
		if (++characters > MAX_CHARACTERS)
		{
			scanner->cut_a_string = true;
			scanner->length = start;
			append(scanner, '"');
			if (scanner->reads_on)
				pass_string(scanner);
			return;
		}
	}
	scanner->characters = characters;
	if (next != EOF)
		append(scanner, next);
}

/* False if the value has too much syntax to be a part of an export. */
static bool
copy_value(Scanner *scanner)
{
	int depth = 0;

	for (int syntax = 0; syntax < MAX_SYNTAX; syntax++)
	{
		int next = getc_unlocked(scanner->file);
		bool closes = next == '}' || next == ']';

		if (next == EOF || (depth == 0 && (closes || next == ',' || isspace(next))))
		{
			ungetc(next, scanner->file);
			return true;
		}
		append(scanner, next);
		scanner->newlines += next == '\n';
		depth += (next == '{' || next == '[') - closes;
		if (next == '"')
			copy_string(scanner);
		if (depth == 0 && (closes || next == '"'))
			return true;
		if (scanner->cut_a_string && !scanner->reads_on)
		{
			append(scanner, '}');
			return true;
		}
	}
	return false;
}

json_t *
scanner_value(Scanner *scanner, size_t flags)
{
	json_error_t error;
	json_t *value;
	long newlines;

	scanner_peek(scanner);
	newlines = scanner->newlines;
	scanner->length = scanner->characters = 0;
	if (!copy_value(scanner))
	{
		complain(scanner, newlines, "a value has too many parts", "");
		return NULL;
	}
	if (scanner->length == 0)
	{
		scanner_expected(scanner, "a value");
		return NULL;
	}
	value = json_loadb(scanner->slice, scanner->length,
					   flags | JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, &error);
	if (value == NULL)
		complain(scanner, newlines + error.line - 1,
				 scanner->cut_a_string ? "a string is too long" : error.text, "");
	return value;
}

void
scanner_free(Scanner *scanner)
{
	free(scanner->slice);
}
