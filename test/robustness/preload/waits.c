/*
 * waits.c
 *	  Preloaded ahead of libfaketime, so that two waits go straight to the C library.
 *
 * libfaketime tells the true time while it is inside them, and that is where PostgreSQL
 * takes its signals. A timeout would be set by one clock and judged by the other, so
 * that no deadlock is found, and version 15 would fork its workers with the true time
 * for good.
 */
#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <sys/epoll.h>
#include <sys/select.h>

static __typeof__(select) *plain_select;
static __typeof__(epoll_wait) *plain_epoll_wait;

static __attribute__((constructor)) void
find_plain_waits(void)
{
	void *library = dlopen(LIBC_SO, RTLD_LAZY);

	plain_select = dlsym(library, "select");
	plain_epoll_wait = dlsym(library, "epoll_wait");
}

int
select(int nfds, fd_set *readfds, fd_set *writefds, fd_set *exceptfds,
	   struct timeval *timeout)
{
	return plain_select(nfds, readfds, writefds, exceptfds, timeout);
}

int
epoll_wait(int epfd, struct epoll_event *events, int maxevents, int timeout)
{
	return plain_epoll_wait(epfd, events, maxevents, timeout);
}
