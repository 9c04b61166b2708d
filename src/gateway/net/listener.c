/*
 * listener.c
 *	  Listens on the URLs of the settings, and opens a connection for each client.
 */
#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <event2/listener.h>

#include "net/http.h"
#include "net/listener.h"
#include "net/settings.h"
#include "net/url.h"

/* A client whose machine is gone is noticed after two minutes, and its watches end. */
#define KEEPALIVE_IDLE_S 60
#define KEEPALIVE_INTERVAL_S 10
#define KEEPALIVE_PROBES 6

/* How HTTP/2's preface begins, and no request of HTTP/1.1. */
#define PREFACE "PRI"

typedef struct Listener
{
	Url url;
	struct evconnlistener *acceptor;
	SLIST_ENTRY(Listener) among_all;
} Listener;

static SLIST_HEAD(, Listener) all;

/* Until a client has shown its version of HTTP, its session is the rest of PREFACE. */
static bool
detect_version(Connection *connection, const uint8_t *bytes, size_t length)
{
	const char *expected = connection->session ? connection->session : PREFACE;
	size_t earlier = strlen(PREFACE) - strlen(expected);
	size_t matched = 0;

	while (matched < length && expected[matched] != '\0' &&
		   bytes[matched] == (uint8_t) expected[matched])
		matched++;
	if (expected[matched] == '\0')
		http2_begin(connection);
	else if (matched < length)
		http1_begin(connection);
	else
	{
		connection->session = (char *) expected + matched;
		return true;
	}
	return connection->protocol->receive(connection, (uint8_t *) PREFACE, earlier) &&
		   connection->protocol->receive(connection, bytes, length);
}

static bool
produce_nothing(Connection *connection, ByteQueue *out)
{
	return true;
}

static bool
close_at_once(Connection *connection)
{
	return false;
}

static void
free_nothing(Connection *connection)
{
}

static const Protocol undetected = {detect_version, produce_nothing, close_at_once,
									free_nothing};

static void
when_accepted(struct evconnlistener *acceptor, evutil_socket_t fd,
			  struct sockaddr *address, int length, void *listener)
{
	connection_open(fd, ((Listener *) listener)->url.is_tls, &undetected);
}

static void
when_accepting_failed(struct evconnlistener *acceptor, void *listener)
{
	log_warning("could not accept a connection: %s", strerror(errno));
	evconnlistener_disable(acceptor);
}

/* Accepted sockets inherit these. */
static void
set_tcp_options(int fd)
{
	static const int options[][2] = {
		{TCP_NODELAY, true},
		{TCP_KEEPIDLE, KEEPALIVE_IDLE_S},
		{TCP_KEEPINTVL, KEEPALIVE_INTERVAL_S},
		{TCP_KEEPCNT, KEEPALIVE_PROBES},
	};

	for (size_t i = 0; i < sizeof(options) / sizeof(options[0]); i++)
		setsockopt(fd, IPPROTO_TCP, options[i][0], &options[i][1], sizeof(int));
}

/* Returns false with errno.  libevent turns on SO_KEEPALIVE. */
static bool
listen_at(const Url *url, const struct sockaddr *address, socklen_t length)
{
	Listener *listener = allocated(malloc(sizeof(Listener)));

	listener->url = *url;
	listener->acceptor = evconnlistener_new_bind(
		event_loop, when_accepted, listener,
		LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE, SOMAXCONN,
		address, length);
	if (listener->acceptor == NULL)
	{
		free(listener);
		return false;
	}
	if (!url->is_unix)
		set_tcp_options(evconnlistener_get_fd(listener->acceptor));
	evconnlistener_set_error_cb(listener->acceptor, when_accepting_failed);
	SLIST_INSERT_HEAD(&all, listener, among_all);
	return true;
}

/* A gateway that was killed leaves its socket's file behind. */
static void
remove_stale_socket(const struct sockaddr_un *address)
{
	struct stat file;
	int fd;

	if (lstat(address->sun_path, &file) != 0 || !S_ISSOCK(file.st_mode) ||
		(fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0)) < 0)
		return;
	if (connect(fd, (const struct sockaddr *) address, sizeof(*address)) != 0 &&
		errno == ECONNREFUSED)
		unlink(address->sun_path);
	close(fd);
}

/* Each of these returns what is wrong, or NULL. */

static const char *
listen_on_path(const Url *url)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};

	if (strlen(url->host) >= sizeof(address.sun_path))
		return strerror(ENAMETOOLONG);
	memcpy(address.sun_path, url->host, strlen(url->host));
	remove_stale_socket(&address);
	return listen_at(url, (struct sockaddr *) &address, sizeof(address))
			   ? NULL
			   : strerror(errno);
}

static bool
is_loopback(const struct sockaddr *address)
{
	if (address->sa_family == AF_INET6)
		return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *) address)->sin6_addr);
	return ntohl(((const struct sockaddr_in *) address)->sin_addr.s_addr) >> 24 ==
		   IN_LOOPBACKNET;
}

static const char *
check_exposure(const Url *url, const struct addrinfo *addresses)
{
	while (addresses != NULL && is_loopback(addresses->ai_addr))
		addresses = addresses->ai_next;
	if (addresses == NULL || (url->is_tls && settings.trusted_ca_file != NULL))
		return NULL;
	if (!settings.service.logins && !settings.allow_anyone)
		return "anyone who can reach it could read and write every key; use https with "
			   "--client-cert-auth, or --logins, or else give --insecure-allow-anyone";
	if (!settings.service.logins)
		log_warning("anyone who can reach %s can read and write every key", url->host);
	else if (!url->is_tls)
		log_warning("passwords and tokens reach %s unencrypted", url->host);
	return NULL;
}

static bool
is_repeated(const struct addrinfo *first, const struct addrinfo *address)
{
	for (; first != address; first = first->ai_next)
		if (first->ai_addrlen == address->ai_addrlen &&
			memcmp(first->ai_addr, address->ai_addr, address->ai_addrlen) == 0)
			return true;
	return false;
}

static const char *
listen_on_addresses(const Url *url, const struct addrinfo *addresses)
{
	const char *problem = strerror(EADDRNOTAVAIL);

	/* "localhost" may stand for an IPv6 address that this machine does not have. */
	for (const struct addrinfo *each = addresses; each != NULL; each = each->ai_next)
		if (is_repeated(addresses, each))
			continue;
		else if (listen_at(url, each->ai_addr, each->ai_addrlen))
			problem = NULL;
		else if (errno != EADDRNOTAVAIL && errno != EAFNOSUPPORT)
			return strerror(errno);
	return problem;
}

static const char *
listen_on_url(const char *text)
{
	struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
	struct addrinfo *addresses;
	const char *problem;
	int error;
	Url url;

	if (!url_parse(text, &url) || (!url.is_unix && url.port[0] == '\0'))
		return "a URL is http://HOST:PORT, https://HOST:PORT or unix://PATH";
	if (url.is_tls && settings.cert_file == NULL)
		return "TLS needs --cert-file and --key-file";
	if (!url.is_tls && settings.cert_file != NULL)
		log_warning("%s is served without TLS, whatever certificates are given", text);
	if (url.is_unix)
		return listen_on_path(&url);
	error = getaddrinfo(url.host, url.port, &hints, &addresses);
	if (error != 0)
		return gai_strerror(error);
	problem = check_exposure(&url, addresses);
	if (problem == NULL)
		problem = listen_on_addresses(&url, addresses);
	freeaddrinfo(addresses);
	return problem;
}

/* With the address and the port as they turned out, since a URL may give port 0. */
static void
announce(const Listener *listener)
{
	char *authority = socket_authority(evconnlistener_get_fd(listener->acceptor));

	log_info("listening on %s%s://%s", listener->url.is_unix ? "unix" : "http",
			 listener->url.is_tls ? "s" : "", authority ? authority : listener->url.host);
	free(authority);
}

bool
listeners_open(void)
{
	Listener *listener;

	for (char **url = settings.listen_client_urls; *url != NULL; url++)
	{
		const char *problem = listen_on_url(*url);

		if (problem != NULL)
		{
			log_error("cannot listen on %s: %s", *url, problem);
			return false;
		}
	}
	SLIST_FOREACH(listener, &all, among_all)
	{
		announce(listener);
	}
	return true;
}

void
listeners_sweep(void)
{
	Listener *listener;

	SLIST_FOREACH(listener, &all, among_all)
	{
		evconnlistener_enable(listener->acceptor);
	}
}

void
listeners_close(void)
{
	while (!SLIST_EMPTY(&all))
	{
		Listener *listener = SLIST_FIRST(&all);

		SLIST_REMOVE_HEAD(&all, among_all);
		evconnlistener_free(listener->acceptor);
		if (listener->url.is_unix)
			unlink(listener->url.host);
		free(listener);
	}
}
