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

typedef struct Poller
{
	int fd; /* what the application waits on */
	int timer;
	int bell;
	atomic_bool stop_requested;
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

extern bool ew_is_readable(int fd);
extern void ew_await_readable(int fd);

/* Starts a thread that takes none of the application's signals.  May set errno. */
extern bool ew_thread_start(pthread_t *thread, void *(*body)(void *), void *arg);

#endif
