/*
 * url.c
 *	  The URLs of listeners, and the authorities of requests.
 */
#include <netdb.h>
#include <stdio.h>
#include <string.h>

#include <http_parser.h>

#include "log.h"
#include "net/url.h"

static bool
copy_part(char *to, size_t size, const char *text, size_t length)
{
	return (size_t) snprintf(to, size, "%.*s", (int) length, text) < size;
}

static bool
parse_network_url(const char *text, Url *url)
{
	struct http_parser_url parts;

	http_parser_url_init(&parts);
	if (http_parser_parse_url(text, strlen(text), false, &parts) != 0 ||
		parts.field_data[UF_PATH].len > 1 ||
		(parts.field_set & (1 << UF_QUERY | 1 << UF_FRAGMENT | 1 << UF_USERINFO)))
		return false;
	return copy_part(url->host, sizeof(url->host), text + parts.field_data[UF_HOST].off,
					 parts.field_data[UF_HOST].len) &&
		   copy_part(url->port, sizeof(url->port), text + parts.field_data[UF_PORT].off,
					 parts.field_data[UF_PORT].len);
}

bool
url_parse(const char *text, Url *url)
{
	static const struct
	{
		const char *scheme;
		Url url;
	} kinds[] = {
		{"http://", {.is_tls = false}},
		{"https://", {.is_tls = true}},
		{"unix://", {.is_unix = true}},
		{"unixs://", {.is_unix = true, .is_tls = true}},
	};

	for (size_t i = 0; i < sizeof(kinds) / sizeof(kinds[0]); i++)
	{
		size_t length = strlen(kinds[i].scheme);

		if (strncmp(text, kinds[i].scheme, length) != 0)
			continue;
		*url = kinds[i].url;
		if (!url->is_unix)
			return parse_network_url(text, url);
		return text[length] != '\0' && copy_part(url->host, sizeof(url->host),
												 text + length, strlen(text + length));
	}
	return false;
}

bool
url_parse_authority(const char *text, Url *url)
{
	char whole[sizeof(Url) + 16];

	return (size_t) snprintf(whole, sizeof(whole), "http://%s", text) < sizeof(whole) &&
		   url_parse(whole, url);
}

char *
socket_authority(int fd)
{
	struct sockaddr_storage address = {0};
	socklen_t length = sizeof(address);
	char text[sizeof(Url) + 8];
	Url url;

	if (getsockname(fd, (struct sockaddr *) &address, &length) != 0 ||
		address.ss_family == AF_UNIX ||
		getnameinfo((struct sockaddr *) &address, length, url.host, sizeof(url.host),
					url.port, sizeof(url.port), NI_NUMERICHOST | NI_NUMERICSERV) != 0)
		return NULL;
	snprintf(text, sizeof(text), address.ss_family == AF_INET6 ? "[%s]:%s" : "%s:%s",
			 url.host, url.port);
	return allocated(strdup(text));
}
