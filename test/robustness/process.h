/*
 * process.h
 *	  What the checker asks of its own process: memory, time, chance and failure.
 */
#ifndef ROBUSTNESS_PROCESS_H
#define ROBUSTNESS_PROCESS_H

#include <inttypes.h>
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

#define lengthof(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(string, first) __attribute__((format(printf, string, first)))

/* Times are microseconds on the monotonic clock, which leases run on too. */
#define MILLISECOND INT64_C(1000)
#define SECOND (1000 * MILLISECOND)
#define NEVER INT64_MAX

/* Whatever takes longer than this is taken to hang. */
#define PATIENCE (120 * SECOND)

/* What the server must do unasked is done in this time, however loaded the machine. */
#define LIVENESS_LIMIT (20 * SECOND)

#define EXIT_VIOLATION 1
#define EXIT_TROUBLE 2

/* Adds a zeroed element to a growing array, and gives its address. */
#define APPEND(array, count)                                                             \
	((array) = make_room((array), (count), sizeof(*(array))), &(array)[(count)++])

typedef struct Random
{
	unsigned short state[3];
} Random;

extern _Noreturn void die(const char *format, ...) PRINTF_LIKE(1, 2);
extern void *make_room(void *array, size_t count, size_t size);
extern void sort(void *array, size_t count, size_t size,
				 int (*compare)(const void *, const void *));
extern pthread_t start_thread(void *(*body)(void *), void *argument);
extern int64_t now(void);
extern void pause_for(int64_t duration);
extern uint64_t scramble(uint64_t number);
extern Random random_stream(int64_t seed, int64_t stream);
extern int64_t random_between(Random *random, int64_t low, int64_t high);
extern bool one_in(Random *random, int64_t odds);

static inline int64_t
larger(int64_t a, int64_t b)
{
	return a > b ? a : b;
}

static inline int64_t
smaller(int64_t a, int64_t b)
{
	return a < b ? a : b;
}

static inline int
compare_numbers(int64_t a, int64_t b)
{
	return (a > b) - (a < b);
}

#endif
