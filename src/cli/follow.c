/*
 * follow.c
 *	  Runs a mirror on behalf of watch, mirror and elect --listen.
 *
 * It holds nothing on the server, so signals keep their usual effect.
 */
#include "follow.h"
#include "await.h"
#include "output.h"
#include "report.h"

int
follow(const Call *call, const etcdwatch_mirror_config *config,
	   const etcdwatch_mirror_extras *extras)
{
	etcdwatch_mirror *mirror = etcdwatch_mirror_new(&call->connection);
	etcdwatch_status status;
	int code;

	if (mirror == NULL)
		return report_errno("start the mirror");
	status = etcdwatch_mirror_configure_with(mirror, config, extras);
	while (status == ETCDWATCH_OK && output_flush() == EXIT_OK &&
		   await_work(etcdwatch_mirror_fd(mirror), true) == 0)
		status = etcdwatch_mirror_step(mirror);

	code =
		status == ETCDWATCH_OK ? EXIT_OK : report_error(etcdwatch_mirror_error(mirror));
	etcdwatch_mirror_free(mirror);
	return code;
}
