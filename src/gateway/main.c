/*
 * main.c
 *	  etcdwatch-gateway: serves etcd's v3 API from a database with the extension.
 */
#include "log.h"

int
main(void)
{
	log_fatal("no services are built in");
}
