/*
 * poller.h
 *	  One descriptor that stands for sockets, a timer and wake-ups from other threads.
 */
#ifndef ETCDWATCH_POLLER_H
#define ETCDWATCH_POLLER_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define NEVER INT64_MAX

/* A request to stop, which its receiver may answer by freeing the object at once. */
typedef struct StopFlag
{
	atomic_bool is_raised;
	atomic_int raisers; /* threads that have yet to ring the bell */
} StopFlag;

typedef struct Poller
{
	int fd; /* what the application waits on */
	int timer;
	atomic_int bell;
	StopFlag stop;
} Poller;

/* An open that fails sets errno, and can still be closed. */
extern bool ew_poller_open(Poller *poller);
extern void ew_poller_close(Poller *poller);
extern bool ew_poller_watch(Poller *poller, int fd, bool writable_too);
extern void ew_poller_forget(Poller *poller, int fd);
extern void ew_poller_set_timer(Poller *poller, int64_t delay_ms);
extern void ew_poller_stop(Poller *poller);

/* Begins a step: silences the bell, and returns false if a stop was requested. */
extern bool ew_poller_proceed(Poller *poller);

/* A bell is readable from when it is rung, which is async-signal-safe, until silenced. */
extern int ew_bell_open(void);
extern void ew_bell_ring(int bell);
extern void ew_bell_silence(int bell);

/* Raises the flag and rings the bell, unless that is -1.  Async-signal-safe. */
extern void ew_stop_raise(StopFlag *flag, const atomic_int *bell);

/* Returns when the flag and its bell may be freed. */
extern void ew_stop_drain(const StopFlag *flag);

extern bool ew_is_readable(int fd);
extern void ew_await_readable(int fd);

/* Starts a thread that takes none of the application's signals.  May set errno. */
extern bool ew_thread_start(pthread_t *thread, void *(*body)(void *), void *arg);

#endif
