/*
 * child.c
 *	  Programs that run as children of this process.
 */
#include "child.h"

#include <errno.h>
#include <fcntl.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

pid_t
child_start(const char *log, const char *const arguments[])
{
	int output = open(log, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644);
	pid_t child = output < 0 ? -1 : fork();

	if (child < 0)
		die("could not start %s: %s", arguments[0], strerror(errno));
	if (child == 0)
	{
		prctl(PR_SET_PDEATHSIG, SIGQUIT); /* no server outlives a killed checker */
		dup2(output, STDOUT_FILENO);
		dup2(output, STDERR_FILENO);
		execvp(arguments[0], (char *const *) arguments);
		_exit(127);
	}
	close(output);
	return child;
}

/* libfaketime leaves these behind in the name of a process that is killed. */
static void
remove_clock_state(pid_t child)
{
	char name[64];

	snprintf(name, sizeof(name), "/faketime_shm_%d", (int) child);
	shm_unlink(name);
	snprintf(name, sizeof(name), "/faketime_sem_%d", (int) child);
	sem_unlink(name);
}

bool
child_has_exited(pid_t *child, int *status)
{
	if (*child != 0 && waitpid(*child, status, WNOHANG) > 0)
	{
		remove_clock_state(*child);
		*child = 0;
	}
	return *child == 0;
}

/* One that hangs is killed, which its status then shows. */
int
child_stop(pid_t *child, int signal)
{
	int64_t deadline = now() + PATIENCE;
	int status = 0;

	if (*child != 0)
		kill(*child, signal);
	while (!child_has_exited(child, &status))
	{
		if (now() > deadline)
			kill(*child, SIGKILL);
		pause_for(MILLISECOND);
	}
	return status;
}
