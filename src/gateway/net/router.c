/*
 * router.c
 *	  Decides who answers a request, and keeps web pages out.
 *
 * A page can make its visitor's browser post to a gateway on the visitor's machine or
 * network.  The browser then names the page in Origin, which no other client sends.  A
 * page can also point its own host name at the gateway, and so read the replies; that
 * shows in Host.  Neither trick works with gRPC, whose content type needs a preflight,
 * and whose clients put all sorts of things in the authority.
 */
#include <arpa/inet.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "net/grpc.h"
#include "net/json_api.h"
#include "net/pages.h"
#include "net/router.h"
#include "net/url.h"

static bool
is_among_urls(const char *host, char *const *urls)
{
	Url url;

	for (; urls != NULL && *urls != NULL; urls++)
		if (url_parse(*urls, &url) && strcasecmp(host, url.host) == 0)
			return true;
	return false;
}

/* Is it a name that a stranger's DNS server cannot have given out? */
static bool
is_our_name(const char *host)
{
	struct in6_addr address;
	char machine[HOST_NAME_MAX + 1] = "";

	if (inet_pton(AF_INET, host, &address) == 1 ||
		inet_pton(AF_INET6, host, &address) == 1 || strcasecmp(host, "localhost") == 0)
		return true;
	for (char **name = settings.host_whitelist; name != NULL && *name != NULL; name++)
		if (strcmp(*name, "*") == 0 || strcasecmp(host, *name) == 0)
			return true;
	gethostname(machine, HOST_NAME_MAX);
	return strcasecmp(host, machine) == 0 ||
		   is_among_urls(host, settings.listen_client_urls) ||
		   is_among_urls(host, settings.service.advertise_client_urls);
}

static bool
has_trusted_host(const Exchange *exchange)
{
	const char *authority = exchange_authority(exchange);
	Url url;

	/* A browser checks the certificate's name itself, and a page has no login. */
	if (exchange->connection->tls != NULL || settings.service.logins || authority == NULL)
		return true;
	return url_parse_authority(authority, &url) && is_our_name(url.host);
}

static bool
is_grpc(const Exchange *exchange)
{
	const char *type = exchange_header(exchange, HEADER_CONTENT_TYPE);
	size_t length = strlen(GRPC_CONTENT_TYPE);

	return exchange->carrier->has_trailers && type != NULL &&
		   strncmp(type, GRPC_CONTENT_TYPE, length) == 0 &&
		   strchr("+;", type[length]) != NULL;
}

void
route_request(Exchange *exchange)
{
	const char *path = exchange_header(exchange, HEADER_PATH);

	if (path == NULL || exchange_header(exchange, HEADER_METHOD) == NULL)
		exchange_answer_text(exchange, 400, "A request needs a method and a path.\n");
	else if (exchange_header(exchange, HEADER_ORIGIN) != NULL)
		exchange_answer_text(exchange, 403,
							 "The gateway serves no web pages, so it refuses a request "
							 "that has an Origin header.\n");
	else if (is_grpc(exchange))
		grpc_serve(exchange, path);
	else if (!has_trusted_host(exchange))
		exchange_answer_text(exchange, 421,
							 "The gateway does not know itself by this host name. If the "
							 "name is yours, add it to --host-whitelist.\n");
	else if (!json_api_serve(exchange, path) && !pages_serve(exchange, path))
		exchange_answer_text(exchange, 404, "404 page not found\n");
}
