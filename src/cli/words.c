/*
 * words.c
 *	  Takes a line of a txn apart, with etcdctl's quoting.
 */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "report.h"
#include "words.h"

#define SPACES " \t\r\n\v\f"
#define MAX_CODE_POINT 0x10FFFF

char
skip_spaces(char **rest)
{
	*rest += strspn(*rest, SPACES);
	return **rest;
}

/* -1 unless there are that many digits. */
static long
take_digits(char **rest, size_t count, int base)
{
	char digits[9] = "";

	if (strspn(strncat(digits, *rest, count),
			   base == 8 ? "01234567" : "0123456789abcdefABCDEF") < count)
		return -1;
	*rest += count;
	return strtol(digits, NULL, base);
}

static bool
append_utf8(char **end, long code)
{
	static const unsigned char leads[] = {0, 0xC0, 0xE0, 0xF0};
	int followers = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);

	if (code < 0 || code > MAX_CODE_POINT || (code >= 0xD800 && code < 0xE000))
		return false;
	*(*end)++ = (char) (leads[followers] | code >> (6 * followers));
	while (followers-- > 0)
		*(*end)++ = (char) (0x80 | (code >> (6 * followers) & 0x3F));
	return true;
}

/* Decodes what follows a backslash. */
static bool
take_escape(char **rest, char **end)
{
	static const char letters[] = "abfnrtv\\\"";
	static const char meanings[] = "\a\b\f\n\r\t\v\\\"";
	char letter = **rest;
	long byte = -1;

	if (isdigit((unsigned char) letter))
		byte = take_digits(rest, 3, 8);
	else if (letter != '\0')
	{
		++*rest;
		if (letter == 'u' || letter == 'U')
			return append_utf8(end, take_digits(rest, letter == 'u' ? 4 : 8, 16));
		if (letter == 'x')
			byte = take_digits(rest, 2, 16);
		else if (strchr(letters, letter) != NULL)
			byte = (unsigned char) meanings[strchr(letters, letter) - letters];
	}
	*(*end)++ = (char) byte;
	return byte >= 0 && byte <= UINT8_MAX;
}

static etcdwatch_bytes
refuse_word(const char *fault)
{
	report(EXIT_ERROR, "%s", fault);
	return (etcdwatch_bytes){0};
}

static etcdwatch_bytes
take_quoted(char **rest)
{
	char *start = *rest;
	char quote = *(*rest)++;
	char *end = start;

	for (char next; (next = *(*rest)++) != quote;)
	{
		if (next == '\0')
			return refuse_word("a quote is not closed");
		if (next != '\\' || quote != '"')
			*end++ = next;
		else if (!take_escape(rest, &end))
			return refuse_word("a backslash begins no valid escape; write \\\\ for one");
	}
	*end = '\0';
	return (etcdwatch_bytes){start, end - start};
}

etcdwatch_bytes
take_word(char **rest)
{
	etcdwatch_bytes word = {*rest, strcspn(*rest, SPACES)};

	if (**rest == '"' || **rest == '\'')
		return take_quoted(rest);

	/* Left alone, they would be stored as part of the key or value. */
	if (strncmp(*rest, "\u201c", strlen("\u201c")) == 0)
		return refuse_word("a word begins with a typographic quote; use \" for quoting");
	*rest += word.length;
	if (**rest != '\0')
		*(*rest)++ = '\0';
	return word;
}

static bool
accept(char **rest, const char *text)
{
	skip_spaces(rest);
	if (strncmp(*rest, text, strlen(text)) != 0)
		return false;
	*rest += strlen(text);
	return true;
}

static bool
take_target(char **rest, etcdwatch_compare *compare)
{
	/* Each comes before those that it begins with. */
	static const struct
	{
		const char *name;
		etcdwatch_target target;
	} targets[] = {
		{"version", ETCDWATCH_TARGET_VERSION},
		{"ver", ETCDWATCH_TARGET_VERSION},
		{"create", ETCDWATCH_TARGET_CREATE_REVISION},
		{"c", ETCDWATCH_TARGET_CREATE_REVISION},
		{"mod", ETCDWATCH_TARGET_MOD_REVISION},
		{"m", ETCDWATCH_TARGET_MOD_REVISION},
		{"value", ETCDWATCH_TARGET_VALUE},
		{"val", ETCDWATCH_TARGET_VALUE},
		{"lease", ETCDWATCH_TARGET_LEASE},
	};

	for (size_t i = 0; i < sizeof(targets) / sizeof(targets[0]); i++)
		if (accept(rest, targets[i].name))
		{
			compare->target = targets[i].target;
			return true;
		}
	return false;
}

static bool
take_relation(char **rest, etcdwatch_compare *compare)
{
	static const char *const signs[] = {
		[ETCDWATCH_EQUAL] = "=",
		[ETCDWATCH_NOT_EQUAL] = "!=",
		[ETCDWATCH_LESS] = "<",
		[ETCDWATCH_GREATER] = ">",
	};

	for (int relation = 0; relation <= ETCDWATCH_GREATER; relation++)
		if (accept(rest, signs[relation]))
		{
			compare->relation = relation;
			return **rest != '=';
		}
	return false;
}

static bool
refuse_compare(void)
{
	report(EXIT_ERROR, "expected a compare like mod(\"key\") > \"0\", or an empty line\n"
					   "Compares take value, version, create, mod or lease, and =, !=, <"
					   " or >.");
	return false;
}

bool
parse_compare(char *line, etcdwatch_compare *compare)
{
	char *end;

	if (!take_target(&line, compare) || !accept(&line, "(") ||
		(skip_spaces(&line) != '"' && *line != '\''))
		return refuse_compare();
	if ((compare->span.key = take_word(&line)).data == NULL)
		return false;
	if (!accept(&line, ")") || !take_relation(&line, compare) || !skip_spaces(&line))
		return refuse_compare();
	if ((compare->value = take_word(&line)).data == NULL)
		return false;
	if (skip_spaces(&line) != '\0')
		return refuse_compare();
	if (compare->target == ETCDWATCH_TARGET_VALUE)
		return true;

	errno = 0;
	compare->number = strtoimax(compare->value.data, &end, 10);
	if (errno == 0 && end > compare->value.data &&
		end == compare->value.data + compare->value.length)
		return true;
	report(EXIT_ERROR, "\"%s\" is not a decimal number", compare->value.data);
	return false;
}
