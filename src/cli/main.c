/*
 * main.c
 *	  The etcdwatch command: finds the subcommand and runs it.
 */
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "arguments.h"
#include "deadline.h"
#include "output.h"
#include "report.h"

#define KEPT_HEAP_BYTES (8 << 20)

const Option common_options[] = {
	{OPT_DBNAME, 'd', "dbname", "DBNAME", "database name, connection string or URI"},
	{OPT_HOST, 'h', "host", "HOST", "server host or socket directory"},
	{OPT_PORT, 'p', "port", "PORT", "server port"},
	{OPT_USERNAME, 'U', "username", "USER", "database user"},
	{OPT_JSON, 0, "json", NULL, "print one JSON object a line"},
	{OPT_WRITE_OUT, 'w', "write-out", "FORMAT", "simple, or json in etcdctl's shape"},
	{OPT_HEX, 0, "hex", NULL, "print each byte of keys and values as \\xNN"},
	{OPT_COMMAND_TIMEOUT, 0, "command-timeout", "TIME",
	 "give up on a command that should end by itself"},
	{OPT_HELP, 0, "help", NULL, "show this help"},
	{OPT_VERSION, 'V', "version", NULL, "show the version"},
	{0},
};

const Command *const commands[] = {
	&get_command,
	&put_command,
	&del_command,
	&txn_command,
	&watch_command,
	&mirror_command,
	&consumer_list_command,
	&consumer_drop_command,
	&compact_command,
	&lease_grant_command,
	&lease_keep_alive_command,
	&lease_revoke_command,
	&lease_list_command,
	&lease_timetolive_command,
	&lock_command,
	&elect_command,
	&track_command,
	&untrack_command,
	&status_command,
	&health_command,
	&import_command,
	NULL,
};

/* If one were closed, the connection would take its number, and get our output. */
static void
occupy_standard_descriptors(void)
{
	int fd;

	while ((fd = open("/dev/null", O_RDONLY)) >= 0 && fd <= STDERR_FILENO)
		continue;
	if (fd >= 0)
		close(fd);
}

static int
run(Call *call)
{
	int code;

	call->connection = (etcdwatch_options){
		.conninfo = call->options[OPT_DBNAME],
		.host = call->options[OPT_HOST],
		.port = call->options[OPT_PORT],
		.user = call->options[OPT_USERNAME],
		.long_poll = call->options[OPT_LONG_POLL] != NULL,
		.fail_fast = true,
		.on_retry = report_retry,
		.on_notice = report_notice,
	};
	call->client = etcdwatch_client_new(&call->connection);
	if (call->client == NULL)
		return report_errno("start");
	deadline_start(call, 0);
	code = call->command->run(call);
	deadline_stop();
	etcdwatch_client_free(call->client);
	return code;
}

int
main(int argc, char **argv)
{
	Call call = {0};
	int code = EXIT_OK;

	occupy_standard_descriptors();

	/* A closed pipe must not end the process before it has released what it holds. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	output_open();

	/* Each page of keys would otherwise be returned to the kernel and faulted in anew. */
	mallopt(M_TRIM_THRESHOLD, KEPT_HEAP_BYTES);

	if (parse_call(&call, argc, argv, NULL))
		code = run(&call);
	free(call.arguments);
	return output_close(code);
}
