/* Puts and gets through etcd's JSON API, over HTTP/1.1 with connections that are kept. */
#include <err.h>
#include <http_parser.h>
#include <jansson.h>
#include <netinet/tcp.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "buffer.h"
#include "client.h"
#include "data.h"
#include "options.h"

typedef struct Connection
{
	int socket;
	http_parser parser;
	Buffer body;
} Connection;

static int
json_connect(Client *client, const char *conninfo)
{
	Connection *connection = allocate(1, sizeof(Connection));
	struct sockaddr_in address = loopback_address(options.etcd);
	int on = 1;

	(void) conninfo;
	client->connection = connection;
	http_parser_init(&connection->parser, HTTP_RESPONSE);
	connection->parser.data = client;
	connection->socket = socket(AF_INET, SOCK_STREAM, 0);
	if (connect(connection->socket, (struct sockaddr *) &address, sizeof address) < 0 ||
		setsockopt(connection->socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) < 0)
		err(1, "could not connect to the server");
	return connection->socket;
}

static void
append_text(Buffer *buffer, const char *text)
{
	buffer_append(buffer, text, strlen(text));
}

/* The encoder adds a terminator, which is dropped again. */
static void
append_base64(Buffer *buffer, const char *data, size_t length)
{
	char *place = buffer_extend(buffer, (length + 2) / 3 * 4 + 1);

	EVP_EncodeBlock((unsigned char *) place, (const unsigned char *) data, (int) length);
	buffer->length--;
}

static void
json_send(Client *client)
{
	static Buffer body;
	static Buffer message;
	const Connection *connection = client->connection;
	Operation operation = client->request.operation;
	Key key = key_for(client->request.prefix, client->request.number);
	char head[128];

	if (operation != OP_PUT && operation != OP_GET)
		errx(2, "only puts and gets are sent as JSON");
	body.length = message.length = 0;
	append_text(&body, "{\"key\":\"");
	append_base64(&body, key.text, key.length);
	if (operation == OP_PUT)
	{
		append_text(&body, "\",\"value\":\"");
		append_base64(&body, random_value(), options.size);
	}
	append_text(&body, "\"}");
	snprintf(head, sizeof head,
			 "POST /v3/kv/%s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %zu\r\n\r\n",
			 operation == OP_PUT ? "put" : "range", body.length);
	append_text(&message, head);
	buffer_append(&message, body.data, body.length);
	if (send(connection->socket, message.data, message.length, MSG_NOSIGNAL) !=
		(ssize_t) message.length)
		err(1, "could not write to the server");
}

/* Gives the bytes until the next call. */
static const Buffer *
decode_base64(const json_t *string)
{
	static Buffer bytes;
	const char *text = json_string_value(string);
	size_t length = json_string_length(string);

	bytes.length = 0;
	if (length == 0 ||
		EVP_DecodeBlock((unsigned char *) buffer_extend(&bytes, length / 4 * 3),
						(const unsigned char *) text, (int) length) < 0)
		errx(1, "a key or a value is missing, or is not base64");
	bytes.length -= (text[length - 1] == '=') + (text[length - 2] == '=');
	return &bytes;
}

static int
on_body(http_parser *parser, const char *data, size_t length)
{
	const Client *client = parser->data;
	Connection *connection = client->connection;

	buffer_append(&connection->body, data, length);
	return 0;
}

static int
on_reply(http_parser *parser)
{
	Client *client = parser->data;
	Buffer *body = &((Connection *) client->connection)->body;
	json_t *reply = json_loadb(body->data, body->length, 0, NULL);
	const json_t *entry = json_array_get(json_object_get(reply, "kvs"), 0);

	if (parser->status_code != 200 || json_object_get(reply, "header") == NULL)
		errx(1, "the server answered %.*s", (int) body->length, body->data);
	if (entry != NULL)
	{
		const Buffer *key = decode_base64(json_object_get(entry, "key"));
		Row row = {.number = key_number(key->data, key->length)};

		row.value_size = (int64_t) decode_base64(json_object_get(entry, "value"))->length;
		client_row(client, &row);
	}
	json_decref(reply);
	body->length = 0;
	client_done(client);
	return 0;
}

static void
json_receive(Client *client)
{
	static const http_parser_settings callbacks = {.on_body = on_body,
												   .on_message_complete = on_reply};
	static char arrived[256 * 1024];
	Connection *connection = client->connection;
	ssize_t length = read(connection->socket, arrived, sizeof arrived);

	if (length <= 0 || http_parser_execute(&connection->parser, &callbacks, arrived,
										   length) != (size_t) length)
		errx(1, "lost the connection to the server");
}

const Store json_store = {json_connect, json_send, json_receive};
