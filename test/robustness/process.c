/*
 * process.c
 *	  What the checker asks of its own process: memory, time, chance and failure.
 */
#include "process.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

void
die(const char *format, ...)
{
	/* Never unlocked: only one thread may run the exit handlers. */
	static pthread_mutex_t dying = PTHREAD_MUTEX_INITIALIZER;
	va_list arguments;

	pthread_mutex_lock(&dying);
	va_start(arguments, format);
	fputs("robustness: ", stderr);
	vfprintf(stderr, format, arguments);
	fputc('\n', stderr);
	va_end(arguments);
	exit(EXIT_TROUBLE);
}

/* The capacity is always the next power of two, so it need not be stored. */
void *
make_room(void *array, size_t count, size_t size)
{
	if ((count & (count - 1)) == 0)
		array = realloc(array, (count == 0 ? 1 : 2 * count) * size);
	if (array == NULL)
		die("out of memory");
	memset((char *) array + count * size, 0, size);
	return array;
}

/* Like qsort, but an empty array may be NULL. */
void
sort(void *array, size_t count, size_t size, int (*compare)(const void *, const void *))
{
	if (count > 0)
		qsort(array, count, size, compare);
}

pthread_t
start_thread(void *(*body)(void *), void *argument)
{
	pthread_t thread;
	int error = pthread_create(&thread, NULL, body, argument);

	if (error != 0)
		die("could not start a thread: %s", strerror(error));
	return thread;
}

int64_t
now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * SECOND + time.tv_nsec / 1000;
}

void
pause_for(int64_t duration)
{
	struct timespec time = {duration / SECOND, duration % SECOND * 1000};

	if (duration > 0)
		nanosleep(&time, NULL);
}

/* The SplitMix64 finalizer. */
uint64_t
scramble(uint64_t number)
{
	number = (number ^ (number >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
	number = (number ^ (number >> 27)) * UINT64_C(0x94d049bb133111eb);
	return number ^ (number >> 31);
}

Random
random_stream(int64_t seed, int64_t stream)
{
	uint64_t bits = scramble(scramble(seed) + stream);

	return (Random){{bits, bits >> 16, bits >> 32}};
}

/* Both bounds are included. */
int64_t
random_between(Random *random, int64_t low, int64_t high)
{
	return low + (int64_t) (erand48(random->state) * (double) (high - low + 1));
}

bool
one_in(Random *random, int64_t odds)
{
	return random_between(random, 1, odds) == 1;
}
