/*
 * put.c
 *	  Writes one key, built against nothing but an installed libetcdwatch.
 */
#include <stdio.h>

#include <etcdwatch.h>

int
main(void)
{
	etcdwatch_client *client = etcdwatch_client_new(&(etcdwatch_options){0});
	etcdwatch_status status;

	if (client == NULL)
	{
		perror("etcdwatch_client_new");
		return 1;
	}
	status = etcdwatch_put(client, "/installed", "by the library", 0);
	if (status != ETCDWATCH_OK)
		fprintf(stderr, "%s\n", etcdwatch_client_error(client)->message);
	etcdwatch_client_free(client);
	return status != ETCDWATCH_OK;
}
