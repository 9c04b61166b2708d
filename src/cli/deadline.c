/*
 * deadline.c
 *	  --command-timeout.
 */
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

#include "arguments.h"
#include "deadline.h"
#include "report.h"

/* How long the server gets to take the cancel. */
#define CANCEL_SECONDS 1

static etcdwatch_client *client;
static volatile sig_atomic_t is_cancelling;

/* Without the cancel, a write that waits for a lock would commit after we have gone. */
static void
give_up(int signal_number)
{
	static const char message[] =
		"etcdwatch: no answer in time; if this was a write, it may have committed\n";

	(void) signal_number;
	if (!is_cancelling)
	{
		is_cancelling = true;
		etcdwatch_client_cancel(client);
	}
	(void) !write(STDERR_FILENO, message, sizeof(message) - 1);
	_exit(EXIT_UNAVAILABLE);
}

void
deadline_start(const Call *call, int64_t default_ms)
{
	const char *option = call->options[OPT_COMMAND_TIMEOUT];
	int64_t ms =
		option ? parse_duration_ms(call, option, "--command-timeout") : default_ms;
	struct sigaction action = {.sa_handler = give_up, .sa_flags = SA_NODEFER};
	struct itimerval timer = {.it_value = {ms / 1000, ms % 1000 * 1000},
							  .it_interval.tv_sec = CANCEL_SECONDS};

	if (ms == 0 || call->command->is_endless)
		return;
	client = call->client;
	sigaction(SIGALRM, &action, NULL);
	setitimer(ITIMER_REAL, &timer, NULL);
}

void
deadline_stop(void)
{
	setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}
