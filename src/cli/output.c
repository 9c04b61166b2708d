/*
 * output.c
 *	  Standard output, as etcdctl's lines or as JSON.
 */
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "etcdctl_json.h"
#include "output.h"
#include "own_json.h"
#include "report.h"

/* Enough for a time in seconds, to the millisecond, and hides binary fractions. */
#define JSON_FLAGS (JSON_COMPACT | JSON_REAL_PRECISION(15))

/* What a failed write makes a command return; output_close decides what it comes to. */
#define OUTPUT_FAILED (-1)

static char buffer[1 << 16];
static int write_errno;

void
output_open(void)
{
	setvbuf(stdout, buffer, _IOFBF, sizeof(buffer));
}

static int
check_output(void)
{
	if (write_errno == 0 && ferror_unlocked(stdout))
		write_errno = errno;
	return write_errno != 0 ? OUTPUT_FAILED : EXIT_OK;
}

int
output_flush(void)
{
	fflush(stdout);
	return check_output();
}

int
output_probe(void)
{
	if (write_errno == 0 && poll(&(struct pollfd){.fd = STDOUT_FILENO}, 1, 0) > 0)
		write_errno = EPIPE;
	return check_output();
}

int
output_close(int code)
{
	if (output_flush() == EXIT_OK || code > EXIT_OK)
		return code;
	errno = write_errno;
	return errno == EPIPE ? EXIT_OK : report_errno("write the output");
}

/* NULL gives an empty line. */
static void
print_line(const char *text)
{
	if (text != NULL)
		fputs_unlocked(text, stdout);
	putchar_unlocked('\n');
}

static int
write_json_piece(const char *piece, size_t size, void *arg)
{
	(void) arg;
	fwrite_unlocked(piece, 1, size, stdout);
	return 0;
}

int
print_json_piece(json_t *value)
{
	int failed = json_dump_callback(value, write_json_piece, NULL, JSON_FLAGS);

	json_decref(value);
	return failed ? report(EXIT_ERROR, "could not build the JSON output")
				  : check_output();
}

int
print_json(json_t *object)
{
	int code = print_json_piece(object);

	return code != EXIT_OK ? code : print_raw("\n");
}

int
print_raw(const char *text)
{
	fputs_unlocked(text, stdout);
	return check_output();
}

int
print_result(const Call *call, json_t *object, const char *format, ...)
{
	va_list arguments;

	if (call->options[OPT_JSON])
		return print_json(object);
	json_decref(object);
	va_start(arguments, format);
	vprintf(format, arguments);
	va_end(arguments);
	print_line(NULL);
	return check_output();
}

int
print_bytes(const Call *call, etcdwatch_bytes bytes)
{
	if (call->options[OPT_HEX])
		for (size_t i = 0; i < bytes.length; i++)
			printf("\\x%02x", (unsigned char) bytes.data[i]);
	else if (bytes.length > 0)
		fwrite_unlocked(bytes.data, 1, bytes.length, stdout);
	print_line(NULL);
	return check_output();
}

int
print_kv(void *arg, const etcdwatch_kv *kv)
{
	const Call *call = arg;

	if (call->options[OPT_JSON])
		return print_json(own_json_kv(kv));
	if (!call->options[OPT_VALUE_ONLY])
		print_bytes(call, kv->key);
	return print_bytes(call, kv->value);
}

int
print_event(void *arg, const etcdwatch_kv *event)
{
	const Call *call = arg;

	if (call->as_etcdctl)
		return print_json(etcdctl_json_watch(event->mod_revision, event));
	if (call->options[OPT_JSON])
		return print_json(own_json_event(event));
	print_line(event->value.data ? "PUT" : "DELETE");
	if (event->prev_value.data != NULL)
	{
		print_bytes(call, event->key);
		print_bytes(call, event->prev_value);
	}
	print_bytes(call, event->key);
	return print_bytes(call, event->value);
}

int
print_progress(void *arg, int64_t revision)
{
	const Call *call = arg;

	if (call->as_etcdctl)
		return print_json(etcdctl_json_watch(revision, NULL));
	return print_result(
		call, json_pack("{sI ss}", "revision", (json_int_t) revision, "type", "progress"),
		"progress notify: %" PRId64, revision);
}

static json_t *
field_to_json(const etcdwatch_field *field)
{
	if (field->text != NULL && field->is_number)
		return json_loads(field->text, JSON_DECODE_ANY, NULL);
	return json_pack("s?", field->text);
}

/* As text, a lone column is its value, and several are one "name: value" a line. */
int
print_row(void *arg, const etcdwatch_field *fields, int count)
{
	const Call *call = arg;
	json_t *object;

	if (!call->options[OPT_JSON])
	{
		for (int i = 0; i < count; i++)
		{
			if (count > 1)
				printf("%s:%s", fields[i].name, fields[i].text ? " " : "");
			print_line(fields[i].text);
		}
		return check_output();
	}
	object = json_object();
	for (int i = 0; i < count; i++)
		if (json_object_set_new(object, fields[i].name, field_to_json(&fields[i])) != 0)
		{
			json_decref(object);
			return print_json(NULL);
		}
	return print_json(object);
}
