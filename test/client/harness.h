/*
 * harness.h
 *	  What the library's test cases share.
 *
 * Each case runs in a process of its own, against the server that the PG* variables name,
 * with no key under "/t/" and no lease.  The library gets a clock that stands still
 * unless a case moves it, so nothing depends on how fast the machine is.
 */
#ifndef TEST_HARNESS_H
#define TEST_HARNESS_H

#include <etcdwatch.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define TEST(group, name)                                                                \
	static void group##_##name(void);                                                    \
	__attribute__((constructor)) static void register_##group##_##name(void)             \
	{                                                                                    \
		register_case(#group, #name, group##_##name);                                    \
	}                                                                                    \
	static void group##_##name(void)

#define HERE __FILE__, __LINE__
#define CHECK(condition) ((condition) ? (void) 0 : fail(HERE, "%s", #condition))
#define CHECK_EQUAL(got, expected) check_equal(HERE, #got, got, expected)
#define CHECK_TEXT(got, expected) check_text(HERE, #got, got, expected)
#define CHECK_OK(call) CHECK_EQUAL(call, ETCDWATCH_OK)

/* Steps only when the descriptor says so, as an application's poll loop would. */
#define STEP_UNTIL(kind, object, condition)                                              \
	while (!(condition))                                                                 \
	CHECK_OK(STEP_WHEN_READY(kind, object))
#define STEP_WHEN_READY(kind, object)                                                    \
	(await_fd(etcdwatch_##kind##_fd(object), -1), etcdwatch_##kind##_step(object))

/* The same for a condition that can come true with no news for the object. */
#define POLL_UNTIL(kind, object, condition)                                              \
	while (!(condition))                                                                 \
	CHECK_OK(                                                                            \
		(await_fd(etcdwatch_##kind##_fd(object), 2), etcdwatch_##kind##_step(object)))

#define STEP_TO_FAILURE(kind, object, expected)                                          \
	do                                                                                   \
	{                                                                                    \
		etcdwatch_status failure;                                                        \
		while ((failure = STEP_WHEN_READY(kind, object)) == ETCDWATCH_OK)                \
			continue;                                                                    \
		CHECK_EQUAL(failure, expected);                                                  \
	} while (0)

extern void register_case(const char *group, const char *name, void (*run)(void));
extern _Noreturn void fail(const char *file, int line, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
extern void check_equal(const char *file, int line, const char *what, int64_t got,
						int64_t expected);
extern void check_text(const char *file, int line, const char *what, const char *got,
					   const char *expected);
extern bool await_fd(int fd, int timeout_ms);

/* The first value of the last statement, or ""; good until the next call. */
extern const char *sql(const char *format, ...) __attribute__((format(printf, 1, 2)));
extern void await_sql(const char *condition);
extern int64_t server_revision(void);
extern void use_server(const char *conninfo);

/* Takes "a=1 b c=2" to put /t/a and /t/c and delete /t/b.  Returns the revision. */
extern int64_t change(const char *changes);
extern void compact_all(void);

/* The server's backend for the one connection that the library has open. */
extern int library_backend(void);
extern void terminate_library_backends(void);

/* Has the Perl test do something to the servers, and returns its answer. */
extern const char *ask(const char *request);

/* Retries are recorded, and move the clock past their back-off unless it is pinned. */
typedef struct Retries
{
	atomic_int count;
	etcdwatch_status last_cause;
	int delays[64];
	bool pin_clock;
} Retries;

extern etcdwatch_options options;
extern Retries retries;
extern _Atomic int64_t clock_now;

/* A record of callbacks, as words.  Taking it empties it. */
extern void note(const char *format, ...) __attribute__((format(printf, 1, 2)));
extern int note_entry(void *arg, const etcdwatch_entry *entry); /* "a=1", or "-a" */
extern bool noted(const char *text);
extern const char *take_notes(void);

/* From the sanitizer's runtime. */
extern size_t __sanitizer_get_current_allocated_bytes(void);

#endif
