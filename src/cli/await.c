/*
 * await.c
 *	  Waits for the library, for a signal, or for the output's reader to go.
 */
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "await.h"
#include "report.h"

static int caught_signals = -1;

bool
catch_signals(void)
{
	struct sigaction hangup;
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGINT);
	sigaddset(&set, SIGQUIT);
	sigaddset(&set, SIGTERM);
	sigaddset(&set, SIGCHLD);
	if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
		sigaddset(&set, SIGHUP); /* unless under nohup */
	caught_signals = signalfd(-1, &set, SFD_CLOEXEC);

	/* Suspended, we would lose the lease, and could not stop the work that it guards. */
	sigaddset(&set, SIGTSTP);
	sigaddset(&set, SIGTTOU);
	return caught_signals >= 0 && sigprocmask(SIG_BLOCK, &set, NULL) == 0;
}

int
await_work(int fd, bool watch_output)
{
	struct pollfd signals = {.fd = caught_signals, .events = POLLIN};
	struct pollfd output = {.fd = watch_output ? STDOUT_FILENO : -1};
	struct pollfd fds[] = {signals, output, {.fd = fd, .events = POLLIN}};
	struct signalfd_siginfo signal_info;

	if (poll(fds, 3, -1) <= 0)
		return 0;
	if (fds[0].revents && read(caught_signals, &signal_info, sizeof(signal_info)) > 0)
		return (int) signal_info.ssi_signo;
	return fds[1].revents ? SIGPIPE : 0;
}

int
exit_code_of_signal(int signal_number)
{
	return signal_number == SIGPIPE ? EXIT_OK : EXIT_SIGNAL + signal_number;
}
