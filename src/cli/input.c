/*
 * input.c
 *	  Reads a text file as UTF-8, in whichever encoding its byte-order mark names.
 */
#include <errno.h>
#include <iconv.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "input.h"

#define UTF8_MARK "\xef\xbb\xbf"

typedef struct Input
{
	int fd;
	bool is_utf16;
	iconv_t converter;
	char *next; /* the bytes that are read but not handed on */
	size_t left;
	char buffer[1 << 16];
} Input;

static ssize_t
refill(Input *input)
{
	ssize_t got;

	input->next = memmove(input->buffer, input->next, input->left);
	got = read(input->fd, input->next + input->left, sizeof(input->buffer) - input->left);
	input->left += MAX(got, 0);
	return got;
}

/* Gives 0 if what is left holds no whole character. */
static ssize_t
hand_on(Input *input, char *target, size_t size)
{
	size_t room = size;

	if (!input->is_utf16)
	{
		size = MIN(size, input->left);
		memcpy(target, input->next, size);
		input->next += size;
		input->left -= size;
		return (ssize_t) size;
	}
	if (iconv(input->converter, &input->next, &input->left, &target, &room) == SIZE_MAX &&
		errno != EINVAL && room == size)
		return -1;
	return (ssize_t) (size - room);
}

static ssize_t
read_input(void *cookie, char *target, size_t size)
{
	Input *input = cookie;
	ssize_t got;

	while ((got = hand_on(input, target, size)) == 0 && (got = refill(input)) > 0)
		continue;
	if (got != 0 || input->left == 0)
		return got;
	errno = EILSEQ;
	return -1;
}

static int
close_input(void *cookie)
{
	Input *input = cookie;

	if (input->is_utf16)
		iconv_close(input->converter);
	free(input);
	return 0;
}

static bool
begins_with(Input *input, const char *mark)
{
	size_t length = strlen(mark);

	/* Waits for more only while it can still be the mark: a person may be typing. */
	while (input->left < length && memcmp(input->next, mark, input->left) == 0 &&
		   refill(input) > 0)
		continue;
	return input->left >= length && memcmp(input->next, mark, length) == 0;
}

FILE *
input_open(int fd)
{
	cookie_io_functions_t functions = {.read = read_input, .close = close_input};
	Input *input = calloc(1, sizeof(Input));
	FILE *stream;

	if (input == NULL)
		return NULL;
	input->fd = fd;
	input->next = input->buffer;
	if (begins_with(input, UTF8_MARK))
	{
		input->next += strlen(UTF8_MARK);
		input->left -= strlen(UTF8_MARK);
	}
	else if (begins_with(input, "\xff\xfe") || begins_with(input, "\xfe\xff"))
	{
		input->converter = iconv_open("UTF-8", "UTF-16");
		if ((intptr_t) input->converter == -1)
		{
			free(input);
			return NULL;
		}
		input->is_utf16 = true;
	}
	if ((stream = fopencookie(input, "r", functions)) == NULL)
		close_input(input);
	return stream;
}
