/* etcd's v3 API. The tags are those of its rpc.proto, kv.proto and v3lock.proto. */
#include <err.h>
#include <string.h>

#include "client.h"
#include "data.h"
#include "grpc.h"
#include "options.h"

enum
{
	/* The first field of every request that names a key, and of every response. */
	KEY = 1,
	HEADER = 1,
	HEADER_REVISION = 3,

	RANGE_END = 2, /* in DeleteRangeRequest and WatchCreateRequest too */
	RANGE_LIMIT = 3,
	RANGE_REVISION = 4,
	RANGE_KEYS_ONLY = 8,
	RANGE_RESPONSE_KVS = 2,

	PUT_VALUE = 2,
	PUT_LEASE = 3,

	TXN_COMPARE = 1,
	TXN_SUCCESS = 2,
	TXN_RESPONSE_SUCCEEDED = 2,
	REQUEST_OP_PUT = 2,
	COMPARE_TARGET = 2,
	COMPARE_KEY = 3,
	COMPARE_MOD_REVISION = 6,

	WATCH_CREATE = 1,
	WATCH_START_REVISION = 3,
	WATCH_RESPONSE_CANCELED = 4,
	WATCH_RESPONSE_EVENTS = 11,
	EVENT_TYPE = 1,
	EVENT_KV = 2,

	KV_MOD_REVISION = 3,
	KV_VERSION = 4,
	KV_VALUE = 5,

	GRANT_TTL = 1,
	GRANT_ID = 2,
	KEEP_ALIVE_ID = 1,
	LEASE_RESPONSE_ID = 2,
	LEASE_RESPONSE_TTL = 3,

	LOCK_LEASE = 2,
	LOCK_RESPONSE_KEY = 2,
};

#define COMPARE_TARGET_MOD 2
#define EVENT_TYPE_DELETE 1

static const char *const methods[] = {
	[OP_REVISION] = "/etcdserverpb.KV/Range",
	[OP_PUT] = "/etcdserverpb.KV/Put",
	[OP_PUT_MANY] = "/etcdserverpb.KV/Txn",
	[OP_PUT_IF] = "/etcdserverpb.KV/Txn",
	[OP_CLEAR] = "/etcdserverpb.KV/DeleteRange",
	[OP_GET] = "/etcdserverpb.KV/Range",
	[OP_RANGE] = "/etcdserverpb.KV/Range",
	[OP_WATCH] = "/etcdserverpb.Watch/Watch",
	[OP_GRANT] = "/etcdserverpb.Lease/LeaseGrant",
	[OP_RENEW] = "/etcdserverpb.Lease/LeaseKeepAlive",
	[OP_RENEW_MANY] = "/etcdserverpb.Lease/LeaseKeepAlive",
	[OP_LOCK] = "/v3lockpb.Lock/Lock",
	[OP_UNLOCK] = "/v3lockpb.Lock/Unlock",
	[OP_SQL] = NULL,
};

typedef struct Connection
{
	Grpc *grpc;
	int64_t renewals_awaited;
	Buffer lock_key; /* what Lock returned, and Unlock wants */
} Connection;

static void
add_key(Buffer *message, int tag, const Request *request, int64_t number)
{
	Key key = key_for(request->prefix, number);

	protobuf_add_bytes(message, tag, key.text, key.length);
}

static void
add_prefix(Buffer *message, int tag, const Request *request)
{
	protobuf_add_bytes(message, tag, request->prefix, strlen(request->prefix));
}

/* The first key past the prefix is the prefix with its last byte raised. */
static void
add_prefix_end(Buffer *message, const Request *request)
{
	add_prefix(message, RANGE_END, request);
	message->data[message->length - 1]++;
}

static void
encode_put(Buffer *message, const Request *request, int64_t number)
{
	add_key(message, KEY, request, number);
	protobuf_add_bytes(message, PUT_VALUE, random_value(), options.size);
	if (request->lease != 0)
		protobuf_add_integer(message, PUT_LEASE, request->lease);
}

static void
add_txn_put(Buffer *message, const Request *request, int64_t number)
{
	static Buffer put;
	static Buffer operation;

	encode_put(&put, request, number);
	protobuf_add_message(&operation, REQUEST_OP_PUT, &put);
	protobuf_add_message(message, TXN_SUCCESS, &operation);
}

static void
encode_put_if(Buffer *message, const Request *request)
{
	static Buffer compare;

	protobuf_add_integer(&compare, COMPARE_TARGET, COMPARE_TARGET_MOD);
	add_key(&compare, COMPARE_KEY, request, request->number);
	protobuf_add_integer(&compare, COMPARE_MOD_REVISION, request->revision);
	protobuf_add_message(message, TXN_COMPARE, &compare);
	add_txn_put(message, request, request->number);
}

static void
encode_range(Buffer *message, const Request *request)
{
	add_key(message, KEY, request, request->number);
	if (request->revision != 0)
		protobuf_add_integer(message, RANGE_REVISION, request->revision);
	if (request->operation == OP_RANGE)
	{
		add_prefix_end(message, request);
		protobuf_add_integer(message, RANGE_LIMIT, request->count);
		protobuf_add_integer(message, RANGE_KEYS_ONLY, options.keys_only);
	}
}

static void
encode_watch(Buffer *message, const Request *request)
{
	static Buffer create;

	add_prefix(&create, KEY, request);
	add_prefix_end(&create, request);
	protobuf_add_integer(&create, WATCH_START_REVISION, request->revision + 1);
	protobuf_add_message(message, WATCH_CREATE, &create);
}

static void
encode(Buffer *message, const Request *request, const Buffer *lock_key)
{
	switch (request->operation)
	{
		case OP_PUT:
			encode_put(message, request, request->number);
			break;
		case OP_PUT_MANY:
			for (int i = 0; i < request->count; i++)
				add_txn_put(message, request, request->numbers[i]);
			break;
		case OP_PUT_IF:
			encode_put_if(message, request);
			break;
		case OP_CLEAR:
			add_prefix(message, KEY, request);
			add_prefix_end(message, request);
			break;
		case OP_REVISION:
			add_prefix(message, KEY, request); /* no such key: the header is enough */
			break;
		case OP_WATCH:
			encode_watch(message, request);
			break;
		case OP_GRANT:
			protobuf_add_integer(message, GRANT_TTL, request->count);
			protobuf_add_integer(message, GRANT_ID, request->lease);
			break;
		case OP_LOCK:
			add_prefix(message, KEY, request);
			protobuf_add_integer(message, LOCK_LEASE, request->lease);
			break;
		case OP_UNLOCK:
			protobuf_add_bytes(message, KEY, lock_key->data, lock_key->length);
			break;
		default:
			encode_range(message, request);
	}
}

static bool
is_renewal(const Request *request)
{
	return request->operation == OP_RENEW || request->operation == OP_RENEW_MANY;
}

/* As etcd's own client does, keep one stream and write without awaiting each answer. */
static void
write_renewals(Connection *connection, const Request *request)
{
	static Buffer message;
	bool many = request->operation == OP_RENEW_MANY;

	if (!grpc_is_open(connection->grpc, methods[OP_RENEW]))
		grpc_begin(connection->grpc, methods[OP_RENEW], true);
	connection->renewals_awaited = many ? request->count : 1;
	for (int i = 0; i < connection->renewals_awaited; i++)
	{
		protobuf_add_integer(&message, KEEP_ALIVE_ID,
							 many ? request->numbers[i] : request->lease);
		grpc_write(connection->grpc, &message);
	}
}

static void
etcd_send(Client *client)
{
	static Buffer message;
	Connection *connection = client->connection;
	const Request *request = &client->request;

	if (methods[request->operation] == NULL)
		errx(2, "etcd runs no SQL");
	if (is_renewal(request))
		write_renewals(connection, request);
	else
	{
		grpc_begin(connection->grpc, methods[request->operation],
				   request->operation == OP_WATCH);
		encode(&message, request, &connection->lock_key);
		grpc_write(connection->grpc, &message);
	}
	grpc_flush(connection->grpc);
}

static void
read_key_value(Client *client, Bytes message, bool deleted)
{
	Row row = {.deleted = deleted};
	Field field;

	while (protobuf_next(&message, &field))
		if (field.tag == KEY)
			row.number = key_number(field.bytes.data, field.bytes.length);
		else if (field.tag == KV_MOD_REVISION)
			row.revision = field.integer;
		else if (field.tag == KV_VERSION)
			row.version = field.integer;
		else if (field.tag == KV_VALUE)
			row.value_size = (int64_t) field.bytes.length;
	client_row(client, &row);
}

static void
read_entries(Client *client, Bytes message)
{
	Field field;

	while (protobuf_next(&message, &field))
		if (field.tag == RANGE_RESPONSE_KVS)
			read_key_value(client, field.bytes, false);
}

static void
read_events(Client *client, Bytes message)
{
	Field field;

	while (protobuf_next(&message, &field))
		if (field.tag == WATCH_RESPONSE_EVENTS)
			read_key_value(client, protobuf_find(field.bytes, EVENT_KV).bytes,
						   protobuf_find(field.bytes, EVENT_TYPE).integer ==
							   EVENT_TYPE_DELETE);
		else if (field.tag == WATCH_RESPONSE_CANCELED && field.integer != 0)
			errx(1, "etcd cancelled a watch");
}

static int64_t
header_revision(Bytes message)
{
	return protobuf_find(protobuf_find(message, HEADER).bytes, HEADER_REVISION).integer;
}

static void
read_message(void *owner, Bytes message)
{
	Client *client = owner;
	Connection *connection = client->connection;
	Bytes key;

	switch (client->request.operation)
	{
		case OP_GET:
		case OP_RANGE:
			read_entries(client, message);
			break;
		case OP_WATCH:
			read_events(client, message);
			break;
		case OP_PUT_MANY:
		case OP_PUT_IF:
			if (protobuf_find(message, TXN_RESPONSE_SUCCEEDED).integer == 0)
				errx(1, "the comparison of a transaction failed");
			break;
		case OP_GRANT:
			if (protobuf_find(message, LEASE_RESPONSE_TTL).integer !=
				client->request.count)
				errx(1, "etcd chose another time to live");
			client->result = protobuf_find(message, LEASE_RESPONSE_ID).integer;
			break;
		case OP_RENEW:
		case OP_RENEW_MANY:
			if (protobuf_find(message, LEASE_RESPONSE_TTL).integer <= 0)
				errx(1, "a lease was gone when it was renewed");
			connection->renewals_awaited--;
			break;
		case OP_LOCK:
			key = protobuf_find(message, LOCK_RESPONSE_KEY).bytes;
			connection->lock_key.length = 0;
			buffer_append(&connection->lock_key, key.data, key.length);
			client->result = header_revision(message);
			break;
		default:
			client->result = header_revision(message);
	}
}

static void
etcd_receive(Client *client)
{
	Connection *connection = client->connection;
	bool done = grpc_receive(connection->grpc);

	if (client->busy && is_renewal(&client->request))
		done = connection->renewals_awaited == 0;
	else if (client->busy && client->request.operation == OP_WATCH &&
			 client_watch_ended(client))
	{
		grpc_cancel(connection->grpc);
		done = true;
	}
	if (done)
		client_done(client);
	grpc_flush(connection->grpc);
}

static int
etcd_connect(Client *client, const char *conninfo)
{
	Connection *connection = allocate(1, sizeof(Connection));

	(void) conninfo;
	client->connection = connection;
	connection->grpc = grpc_connect((int) options.etcd, read_message, client);
	return grpc_socket(connection->grpc);
}

const Store etcd_store = {etcd_connect, etcd_send, etcd_receive};
