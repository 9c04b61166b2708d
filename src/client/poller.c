/*
 * poller.c
 *	  One descriptor that stands for sockets, a timer and wake-ups from other threads.
 *
 * Sockets come and go as connections are lost.  Behind an epoll descriptor the
 * application's loop need not know.  The library's use of Linux's own waiting calls is
 * all in this file.
 */
#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "poller.h"

bool
ew_poller_open(Poller *poller)
{
	poller->stop = (StopFlag){0};
	poller->fd = epoll_create1(EPOLL_CLOEXEC);
	poller->timer = timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC);
	poller->bell = ew_bell_open();
	if (poller->fd < 0 || poller->timer < 0 || poller->bell < 0)
		return false;

	/* The first step is due at once. */
	ew_bell_ring(poller->bell);
	return ew_poller_watch(poller, poller->timer, false) &&
		   ew_poller_watch(poller, poller->bell, false);
}

void
ew_poller_close(Poller *poller)
{
	ew_stop_drain(&poller->stop);
	if (poller->fd >= 0)
		close(poller->fd);
	if (poller->timer >= 0)
		close(poller->timer);
	if (poller->bell >= 0)
		close(poller->bell);
}

bool
ew_poller_watch(Poller *poller, int fd, bool writable_too)
{
	struct epoll_event event = {.events = EPOLLIN | (writable_too ? EPOLLOUT : 0)};

	return epoll_ctl(poller->fd, EPOLL_CTL_MOD, fd, &event) == 0 ||
		   epoll_ctl(poller->fd, EPOLL_CTL_ADD, fd, &event) == 0;
}

/* Closing is not enough: a forked child may hold the socket open. */
void
ew_poller_forget(Poller *poller, int fd)
{
	epoll_ctl(poller->fd, EPOLL_CTL_DEL, fd, NULL);
}

/* Also clears an earlier expiry. */
void
ew_poller_set_timer(Poller *poller, int64_t delay_ms)
{
	struct itimerspec setting = {0};

	if (delay_ms <= 0)
		setting.it_value.tv_nsec = 1;
	else if (delay_ms != NEVER)
	{
		setting.it_value.tv_sec = delay_ms / 1000;
		setting.it_value.tv_nsec = delay_ms % 1000 * 1000000;
	}
	timerfd_settime(poller->timer, 0, &setting, NULL);
}

void
ew_poller_stop(Poller *poller)
{
	ew_stop_raise(&poller->stop, &poller->bell);
}

bool
ew_poller_proceed(Poller *poller)
{
	ew_bell_silence(poller->bell);
	if (!atomic_exchange(&poller->stop.is_raised, false))
		return true;

	/* The bell may have been rung for work as well, which the next step must do. */
	ew_bell_ring(poller->bell);
	return false;
}

int
ew_bell_open(void)
{
	return eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
}

void
ew_bell_ring(int bell)
{
	int saved_errno = errno;

	eventfd_write(bell, 1);
	errno = saved_errno;
}

void
ew_bell_silence(int bell)
{
	eventfd_t rings;

	eventfd_read(bell, &rings);
}

void
ew_stop_raise(StopFlag *flag, const atomic_int *bell)
{
	flag->raisers++;
	flag->is_raised = true;
	if (*bell >= 0)
		ew_bell_ring(*bell);
	flag->raisers--;
}

void
ew_stop_drain(const StopFlag *flag)
{
	while (flag->raisers > 0)
		sched_yield();
}

bool
ew_is_readable(int fd)
{
	return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0) > 0;
}

/* May return early, on a signal. */
void
ew_await_readable(int fd)
{
	poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, -1);
}

bool
ew_thread_start(pthread_t *thread, void *(*body)(void *), void *arg)
{
	sigset_t all;
	sigset_t saved;
	int failure;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &saved);
	failure = pthread_create(thread, NULL, body, arg);
	pthread_sigmask(SIG_SETMASK, &saved, NULL);
	errno = failure;
	return failure == 0;
}
