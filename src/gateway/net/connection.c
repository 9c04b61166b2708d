/*
 * connection.c
 *	  A client's socket: reads for its protocol, and writes once in each turn of the loop.
 *
 * All connections read into one buffer and write from another.  A connection keeps only
 * what the kernel did not take, and is asked for no more until that has gone.  So a
 * client that does not read backs up in its streams, where the services can see it.
 *
 * A connection is freed only from the loop, never from within a call by a service.
 */
#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "clock.h"
#include "net/connection.h"
#include "net/settings.h"
#include "net/url.h"

#define READ_BYTES (128 * 1024)

/* How many connections beyond the limit are told why they are refused, and how long. */
#define MAX_SURPLUS 64
#define SURPLUS_MS 2000

/* Closing with input unread would reset the connection, and lose the last reply. */
#define LINGER_MS 1000

static LIST_HEAD(, Connection) all;
static LIST_HEAD(, Connection) due;
static size_t count;
static size_t surplus_count;
static struct event *end_of_turn;
static ByteQueue output;

static void
end_protocol(Connection *connection)
{
	if (connection->protocol != NULL)
		connection->protocol->close(connection);
	connection->protocol = NULL;
}

static void
close_now(Connection *connection)
{
	end_protocol(connection);
	if (connection->is_due)
		LIST_REMOVE(connection, among_due);
	LIST_REMOVE(connection, among_all);
	count--;
	surplus_count -= connection->is_surplus;
	event_free(connection->readable);
	event_free(connection->writable);
	SSL_free(connection->tls);
	close(connection->fd);
	queue_clear(&connection->unsent);
	free(connection->certificate_name);
	free(connection->authority);
	free(connection);
}

static void
linger(Connection *connection)
{
	end_protocol(connection);
	if (connection->tls != NULL)
		SSL_shutdown(connection->tls);
	shutdown(connection->fd, SHUT_WR);
	connection_set_reading(connection, true);
	connection_close_by(connection, now_ms() + LINGER_MS);
}

static void
wait_until_writable(Connection *connection)
{
	connection->is_blocked = true;
	event_add(connection->writable, NULL);
}

/* Returns how many bytes the kernel took, or -1 if the connection is lost. */
static ssize_t
transmit(Connection *connection, const ByteQueue *bytes)
{
	ssize_t written;

	if (bytes->length == 0)
		return 0;
	written = connection->tls ? tls_write(connection->tls, bytes->front, bytes->length)
							  : send(connection->fd, bytes->front, bytes->length, 0);
	return written < 0 && (errno == EAGAIN || errno == EINTR) ? 0 : written;
}

/* Returns false if the connection is to be closed. */
static bool
write_output(Connection *connection)
{
	ssize_t written = transmit(connection, &connection->unsent);

	if (written < 0)
		return false;
	queue_take(&connection->unsent, written);
	output.length = 0;
	if (connection->unsent.length == 0 && connection->protocol != NULL)
	{
		if (!connection->protocol->produce(connection, &output) ||
			(written = transmit(connection, &output)) < 0)
			return false;
		if ((size_t) written < output.length)
			queue_add(&connection->unsent, output.front + written,
					  output.length - written);
	}
	if (connection->unsent.length > 0 || output.length >= WRITE_BYTES)
		wait_until_writable(connection);
	else if (connection->is_closing && connection->protocol != NULL)
		linger(connection);
	return true;
}

static void
at_end_of_turn(evutil_socket_t fd, short what, void *argument)
{
	Connection *connection;

	while ((connection = LIST_FIRST(&due)) != NULL)
	{
		LIST_REMOVE(connection, among_due);
		connection->is_due = false;
		if (!connection->is_blocked && !write_output(connection))
			close_now(
				connection); /* NOLINT(clang-analyzer-unix.Malloc): it was removed */
	}
}

void
connection_write_soon(Connection *connection)
{
	if (connection->is_due || connection->is_blocked)
		return;
	if (LIST_EMPTY(&due))
		event_active(end_of_turn, 0, 0);
	LIST_INSERT_HEAD(&due, connection, among_due);
	connection->is_due = true;
}

/* Returns false if the connection is to be closed. */
static bool
read_input(Connection *connection)
{
	static uint8_t input[READ_BYTES];
	SSL *tls = connection->protocol ? connection->tls : NULL;

	do
	{
		ssize_t length = tls ? tls_read(tls, input, sizeof(input))
							 : recv(connection->fd, input, sizeof(input), 0);

		if (length < 0 && (errno == EAGAIN || errno == EINTR))
		{
			if (tls != NULL && SSL_want_write(tls))
				wait_until_writable(connection);
			return true;
		}
		if (length <= 0)
			return false;
		if (tls != NULL && settings.client_cert_auth && !connection->is_identified)
			connection->certificate_name = tls_client_name(tls);
		connection->is_identified = true;
		if (connection->protocol != NULL &&
			!connection->protocol->receive(connection, input, length))
			return false;
	} while (tls != NULL && SSL_has_pending(tls));
	return true;
}

static void
when_readable(evutil_socket_t fd, short what, void *connection)
{
	if (!read_input(connection))
		close_now(connection);
}

static void
when_writable(evutil_socket_t fd, short what, void *argument)
{
	Connection *connection = argument;

	connection->is_blocked = false;
	connection_write_soon(connection);
	if (connection->tls != NULL && !SSL_is_init_finished(connection->tls))
		when_readable(fd, what, connection);
}

void
connection_set_reading(Connection *connection, bool is_reading)
{
	if (is_reading && !connection->is_reading)
		event_add(connection->readable, NULL);
	else if (!is_reading && connection->is_reading)
		event_del(connection->readable);
	connection->is_reading = is_reading;
}

void
connection_close_by(Connection *connection, int64_t time)
{
	if (connection->close_at == 0 || time < connection->close_at)
		connection->close_at = time;
}

void
connection_open(int fd, bool is_tls, const Protocol *protocol)
{
	bool is_surplus = count - surplus_count >= settings.max_connections;
	Connection *connection;

	if (is_surplus && surplus_count == 0)
		log_warning("refusing connections: there are %zu, which is --max-connections",
					count);
	if (is_surplus && surplus_count == MAX_SURPLUS)
	{
		close(fd);
		return;
	}
	if (end_of_turn == NULL)
		end_of_turn = allocated(event_new(event_loop, -1, 0, at_end_of_turn, NULL));
	connection = allocated(malloc(sizeof(Connection)));
	*connection = (Connection){
		.protocol = protocol,
		.tls = is_tls ? tls_accept(fd) : NULL,
		.is_surplus = is_surplus,
		.fd = fd,
		.opened_at = now_ms(),
		.close_at = is_surplus ? now_ms() + SURPLUS_MS : 0,
		.readable = allocated(
			event_new(event_loop, fd, EV_READ | EV_PERSIST, when_readable, connection)),
		.writable =
			allocated(event_new(event_loop, fd, EV_WRITE, when_writable, connection)),
	};
	LIST_INSERT_HEAD(&all, connection, among_all);
	count++;
	surplus_count += is_surplus;
	connection_set_reading(connection, true);
}

const char *
connection_authority(Connection *connection)
{
	if (connection->authority == NULL)
		connection->authority = socket_authority(connection->fd);
	return connection->authority;
}

size_t
connection_count(void)
{
	return count;
}

static void
wind_down(Connection *connection)
{
	if (connection->protocol == NULL)
		return;
	if (connection->protocol->wind_down(connection))
		connection_write_soon(connection);
	else
		close_now(connection);
}

static void
sweep(Connection *connection, int64_t now)
{
	bool is_silent = !connection->is_identified;
	int64_t since = connection->used_at ? connection->used_at : connection->opened_at;

	if ((connection->close_at != 0 && now >= connection->close_at) ||
		(is_silent && now - since >= settings.read_timeout_ms))
		close_now(connection);
	else if (connection->unfinished == 0 && now - since >= settings.idle_timeout_ms)
	{
		/* It was wound down at an earlier sweep, unless it does not even read that. */
		if (now - since >= settings.idle_timeout_ms + settings.read_timeout_ms)
			close_now(connection);
		else
			wind_down(connection);
	}
}

void
connections_sweep(int64_t now)
{
	for (Connection *next, *each = LIST_FIRST(&all); each != NULL; each = next)
	{
		next = LIST_NEXT(each, among_all);
		sweep(each, now);
	}
}

void
connections_wind_down(void)
{
	for (Connection *next, *each = LIST_FIRST(&all); each != NULL; each = next)
	{
		next = LIST_NEXT(each, among_all);
		wind_down(each);
	}
}

void
connections_close(void)
{
	for (Connection *next, *each = LIST_FIRST(&all); each != NULL; each = next)
	{
		next = LIST_NEXT(each, among_all);
		close_now(each);
	}
	if (end_of_turn != NULL)
		event_free(end_of_turn);
	end_of_turn = NULL;
	queue_clear(&output);
}
