/*
 * child.c
 *	  Runs the user's command.  No shell is involved, and data goes in the environment.
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "await.h"
#include "bytes.h"
#include "child.h"
#include "report.h"

static bool
set_variable(const Variable *variable)
{
	etcdwatch_bytes bytes = variable->bytes;
	char encoded_name[64];
	char *text;
	bool is_set;

	snprintf(encoded_name, sizeof(encoded_name), "%s_BASE64", variable->name);
	if (unsetenv(variable->name) != 0 || unsetenv(encoded_name) != 0)
		return false;
	if (bytes.data == NULL && variable->number == 0)
		return true;

	if (has_zero_byte(bytes))
		text = base64_encode(bytes);
	else if (bytes.data != NULL)
		text = strndup(bytes.data, bytes.length);
	else if (asprintf(&text, "%" PRId64, variable->number) < 0)
		return false;
	is_set = text != NULL && setenv(has_zero_byte(bytes) ? encoded_name : variable->name,
									text, true) == 0;
	free(text);
	return is_set;
}

static _Noreturn void
become(char **program, const Variable *variables)
{
	sigset_t none;
	int failure;

	signal(SIGPIPE, SIG_DFL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	while (variables->name != NULL && set_variable(variables))
		variables++;
	if (variables->name == NULL)
		execvp(program[0], program);

	failure = errno;
	dprintf(STDERR_FILENO, "etcdwatch: could not run \"%s\": %s\n", program[0],
			failure == E2BIG ? "a value is too large for the environment"
							 : strerror(failure));
	_exit(failure == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

/* The command dies with us, even if we are killed outright. */
static pid_t
spawn(char **program, const Variable *variables, bool own_group)
{
	pid_t parent = getpid();
	pid_t child = fork();

	if (child < 0)
		report_errno("start the command");
	else if (own_group)
		setpgid(child, child); /* in both processes, as either may run first */
	if (child != 0)
		return child;
	prctl(PR_SET_PDEATHSIG, own_group ? SIGKILL : SIGTERM);
	if (getppid() != parent)
		_exit(EXIT_CANNOT_RUN);
	become(program, variables);
}

static int
exit_code_of(int status)
{
	return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_SIGNAL + WTERMSIG(status);
}

int
child_run(char **program, const Variable *variables)
{
	pid_t child = spawn(program, variables, false);
	int status;

	if (child < 0)
		return EXIT_CANNOT_RUN;
	if (waitpid(child, &status, 0) < 0)
		return report_errno("wait for the command");
	return exit_code_of(status);
}

pid_t
child_start(char **program, const Variable *variables)
{
	return spawn(program, variables, true);
}

/* True if the terminal was the one group's, and is now the other's. */
static bool
pass_terminal(pid_t from, pid_t to)
{
	int terminal = open("/dev/tty", O_RDWR | O_CLOEXEC);
	bool passed;

	if (terminal < 0)
		return false;
	passed = tcgetpgrp(terminal) == from && tcsetpgrp(terminal, to) == 0;
	close(terminal);
	return passed;
}

/*
 * The command's group is in the background, and gets the terminal only when it tries to
 * use it.  Ctrl-Z is undone: the shell, which waits for us, would never notice it.
 */
bool
child_has_ended(pid_t child, int *code)
{
	int status;

	if (waitpid(child, &status, WNOHANG | WUNTRACED) != child)
		return false;
	if (!WIFSTOPPED(status))
	{
		pass_terminal(child, getpgrp());
		*code = exit_code_of(status);
		return true;
	}
	if (WSTOPSIG(status) == SIGTSTP ||
		(WSTOPSIG(status) != SIGSTOP && pass_terminal(getpgrp(), child)))
		killpg(child, SIGCONT);
	return false;
}

void
child_signal(pid_t child, int signal_number)
{
	killpg(child, signal_number);
	killpg(child, SIGCONT);
}

void
child_stop(pid_t child, int grace_ms)
{
	struct itimerspec grace = {.it_value = {grace_ms / 1000, grace_ms % 1000 * 1000000L}};
	int timer = timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC);
	bool ended = false;
	int code;

	child_signal(child, SIGTERM);
	if (timer >= 0 && timerfd_settime(timer, 0, &grace, NULL) == 0)
		while (!ended && await_work(timer, false) == SIGCHLD)
			ended = child_has_ended(child, &code);
	if (timer >= 0)
		close(timer);

	killpg(child, SIGKILL);
	if (!ended)
		waitpid(child, NULL, 0);
	pass_terminal(child, getpgrp());
}
