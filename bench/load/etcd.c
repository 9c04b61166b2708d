/* etcd's v3 API in gRPC, which the gateway is sent byte for byte as etcd is. */
#include "etcd.h"

#include <err.h>
#include <string.h>

#include "options.h"

/* What etcd takes by default. */
#define MAX_TXN_PUTS 128

static void
flush(GrpcChannel *channel)
{
	if (!grpc_flush(channel))
		errx(1, "lost the connection to the server");
}

void
etcd_call(Client *client, const GrpcMethod *method, const void *request)
{
	EtcdClient *etcd = client->connection;

	grpc_begin(&etcd->call, etcd->channel, method);
	grpc_write(&etcd->call, request);
}

static Etcdserverpb__PutRequest
put_of(const Key *key, int64_t lease)
{
	Etcdserverpb__PutRequest put = ETCDSERVERPB__PUT_REQUEST__INIT;

	put.key = key_bytes(key);
	put.value = grpc_bytes(random_value(), options.size);
	put.lease = lease;
	return put;
}

static void
send_put(Client *client, const Request *request)
{
	Key key = key_for(request->prefix, request->number);
	Etcdserverpb__PutRequest put = put_of(&key, request->lease);

	etcd_call(client, &etcd_put, &put);
}

static void
send_put_many(Client *client, const Request *request)
{
	static Key keys[MAX_TXN_PUTS];
	static Etcdserverpb__PutRequest puts[MAX_TXN_PUTS];
	static Etcdserverpb__RequestOp steps[MAX_TXN_PUTS];
	static Etcdserverpb__RequestOp *branch[MAX_TXN_PUTS];
	Etcdserverpb__TxnRequest txn = ETCDSERVERPB__TXN_REQUEST__INIT;

	if (request->count > MAX_TXN_PUTS)
		errx(2, "etcd takes at most %d puts in a transaction", MAX_TXN_PUTS);
	for (int i = 0; i < request->count; i++)
	{
		keys[i] = key_for(request->prefix, request->numbers[i]);
		puts[i] = put_of(&keys[i], 0);
		steps[i] = put_step(&puts[i]);
		branch[i] = &steps[i];
	}
	txn.n_success = request->count;
	txn.success = branch;
	etcd_call(client, &etcd_txn, &txn);
}

static void
send_put_if(Client *client, const Request *request)
{
	Key key = key_for(request->prefix, request->number);
	Etcdserverpb__PutRequest put = put_of(&key, 0);
	Etcdserverpb__RangeRequest get = ETCDSERVERPB__RANGE_REQUEST__INIT;
	Etcdserverpb__Compare compare = ETCDSERVERPB__COMPARE__INIT;
	Etcdserverpb__RequestOp steps[] = {put_step(&put), range_step(&get)};
	Etcdserverpb__TxnRequest txn = ETCDSERVERPB__TXN_REQUEST__INIT;

	compare.key = get.key = put.key;
	compare.target = ETCDSERVERPB__COMPARE__COMPARE_TARGET__MOD;
	compare.target_union_case = ETCDSERVERPB__COMPARE__TARGET_UNION_MOD_REVISION;
	compare.mod_revision = request->revision;
	txn.n_compare = txn.n_success = 1;
	txn.n_failure = request->operation == OP_UPDATE;
	txn.compare = (Etcdserverpb__Compare *[]){&compare};
	txn.success = (Etcdserverpb__RequestOp *[]){&steps[0]};
	txn.failure = (Etcdserverpb__RequestOp *[]){&steps[1]};
	etcd_call(client, &etcd_txn, &txn);
}

static void
send_clear(Client *client, const Request *request)
{
	Etcdserverpb__DeleteRangeRequest clear = ETCDSERVERPB__DELETE_RANGE_REQUEST__INIT;
	Key start = prefix_key(request->prefix);
	Key end = prefix_end(request->prefix);

	clear.key = key_bytes(&start);
	clear.range_end = key_bytes(&end);
	etcd_call(client, &etcd_delete_range, &clear);
}

/* For the revision it reads a key that does not exist: the header is enough. */
static void
send_range(Client *client, const Request *request)
{
	Etcdserverpb__RangeRequest range = ETCDSERVERPB__RANGE_REQUEST__INIT;
	Key key = request->operation == OP_REVISION
				  ? prefix_key(request->prefix)
				  : key_for(request->prefix, request->number);
	Key end;

	range.key = key_bytes(&key);
	range.revision = request->revision;
	if (request->operation == OP_RANGE)
	{
		end = prefix_end(request->prefix);
		range.range_end = key_bytes(&end);
		range.limit = request->count;
		range.keys_only = options.keys_only != 0;
	}
	etcd_call(client, &etcd_range, &range);
}

static void
send_watch(Client *client, const Request *request)
{
	Etcdserverpb__WatchRequest watch = ETCDSERVERPB__WATCH_REQUEST__INIT;
	Etcdserverpb__WatchCreateRequest create = ETCDSERVERPB__WATCH_CREATE_REQUEST__INIT;
	Key start = prefix_key(request->prefix);
	Key end = prefix_end(request->prefix);

	create.key = key_bytes(&start);
	create.range_end = key_bytes(&end);
	create.start_revision = request->revision + 1;
	watch.request_union_case = ETCDSERVERPB__WATCH_REQUEST__REQUEST_UNION_CREATE_REQUEST;
	watch.create_request = &create;
	etcd_call(client, &etcd_watch, &watch);
}

static void
send_compact(Client *client, const Request *request)
{
	Etcdserverpb__CompactionRequest compact = ETCDSERVERPB__COMPACTION_REQUEST__INIT;

	compact.revision = request->revision;
	etcd_call(client, &etcd_compact, &compact);
}

static void
send_grant(Client *client, const Request *request)
{
	Etcdserverpb__LeaseGrantRequest grant = ETCDSERVERPB__LEASE_GRANT_REQUEST__INIT;

	grant.ttl = request->count;
	grant.id = request->lease;
	etcd_call(client, &etcd_lease_grant, &grant);
}

/* As etcd's own client does, keep one stream and write without awaiting each answer. */
static void
send_renewals(Client *client, const Request *request)
{
	Etcdserverpb__LeaseKeepAliveRequest renewal =
		ETCDSERVERPB__LEASE_KEEP_ALIVE_REQUEST__INIT;
	EtcdClient *etcd = client->connection;
	bool many = request->operation == OP_RENEW_MANY;

	if (etcd->call.stream == 0 || etcd->call.method != &etcd_lease_keep_alive)
		grpc_begin(&etcd->call, etcd->channel, &etcd_lease_keep_alive);
	etcd->renewals_awaited = many ? request->count : 1;
	for (int i = 0; i < etcd->renewals_awaited; i++)
	{
		renewal.id = many ? request->numbers[i] : request->lease;
		grpc_write(&etcd->call, &renewal);
	}
}

static void
send_lock(Client *client, const Request *request)
{
	V3lockpb__LockRequest lock = V3LOCKPB__LOCK_REQUEST__INIT;

	lock.name = grpc_bytes(request->prefix, strlen(request->prefix));
	lock.lease = request->lease;
	if (options.recipe)
		mutex_lock(client);
	else
		etcd_call(client, &etcd_lock, &lock);
}

static void
send_unlock(Client *client, const Request *request)
{
	V3lockpb__UnlockRequest unlock = V3LOCKPB__UNLOCK_REQUEST__INIT;
	EtcdClient *etcd = client->connection;

	(void) request;
	unlock.key = key_bytes(&etcd->lock_key);
	if (options.recipe)
		mutex_unlock(client);
	else
		etcd_call(client, &etcd_unlock, &unlock);
}

static void
read_key_value(Client *client, const Mvccpb__KeyValue *entry, bool deleted)
{
	client_row(client,
			   &(Row){.number = key_number((char *) entry->key.data, entry->key.len),
					  .revision = entry->mod_revision,
					  .version = entry->version,
					  .value_size = (int64_t) entry->value.len,
					  .deleted = deleted});
}

/* Every response begins with its header. */
static void
read_revision(Client *client, void *message)
{
	const Etcdserverpb__CompactionResponse *response = message;

	client->result = response->header->revision;
}

static void
read_entries(Client *client, void *message)
{
	const Etcdserverpb__RangeResponse *response = message;

	client->result = response->count;
	for (size_t i = 0; i < response->n_kvs; i++)
		read_key_value(client, response->kvs[i], false);
}

static void
read_events(Client *client, void *message)
{
	const Etcdserverpb__WatchResponse *response = message;
	EtcdClient *etcd = client->connection;

	if (response->canceled)
		errx(1, "a watch was cancelled: %s", response->cancel_reason);
	for (size_t i = 0; i < response->n_events; i++)
		read_key_value(client, response->events[i]->kv,
					   response->events[i]->type == MVCCPB__EVENT__EVENT_TYPE__DELETE);
	if (client_watch_ended(client))
	{
		grpc_cancel(&etcd->call);
		client_done(client);
	}
}

static void
read_txn(Client *client, void *message)
{
	const Etcdserverpb__TxnResponse *response = message;

	if (!response->succeeded)
		errx(1, "the comparison of a transaction failed");
	read_revision(client, message);
}

static void
read_grant(Client *client, void *message)
{
	const Etcdserverpb__LeaseGrantResponse *response = message;

	if (response->ttl != client->request.count)
		errx(1, "the server chose another time to live");
	client->result = response->id;
}

static void
read_renewal(Client *client, void *message)
{
	const Etcdserverpb__LeaseKeepAliveResponse *response = message;
	EtcdClient *etcd = client->connection;

	if (response->ttl <= 0)
		errx(1, "a lease was gone when it was renewed");
	if (--etcd->renewals_awaited == 0)
		client_done(client);
}

static void
read_lock(Client *client, void *message)
{
	const V3lockpb__LockResponse *response = message;
	EtcdClient *etcd = client->connection;

	etcd->lock_key = key_copy(response->key.data, response->key.len);
	read_revision(client, message);
}

static const struct
{
	void (*send)(Client *client, const Request *request);
	void (*read)(Client *client, void *response);
} operations[OP_SQL + 1] = {
	[OP_REVISION] = {send_range, read_revision},
	[OP_PUT] = {send_put, read_revision},
	[OP_PUT_MANY] = {send_put_many, read_txn},
	[OP_PUT_IF] = {send_put_if, read_txn},
	[OP_UPDATE] = {send_put_if, read_txn},
	[OP_CLEAR] = {send_clear, read_revision},
	[OP_GET] = {send_range, read_entries},
	[OP_RANGE] = {send_range, read_entries},
	[OP_WATCH] = {send_watch, read_events},
	[OP_COMPACT] = {send_compact, read_revision},
	[OP_GRANT] = {send_grant, read_grant},
	[OP_RENEW] = {send_renewals, read_renewal},
	[OP_RENEW_MANY] = {send_renewals, read_renewal},
	[OP_LOCK] = {send_lock, read_lock},
	[OP_UNLOCK] = {send_unlock, read_revision},
};

static void
etcd_send(Client *client)
{
	EtcdClient *etcd = client->connection;
	Operation operation = client->request.operation;

	if (operations[operation].send == NULL)
		errx(2, "etcd's API has no such operation");
	etcd->read = operations[operation].read;
	etcd->next = client_done;
	operations[operation].send(client, &client->request);
	flush(etcd->channel);
}

static void
on_message(GrpcCall *call, void *response)
{
	Client *client = call->owner;
	EtcdClient *etcd = client->connection;

	etcd->read(client, response);
}

static void
on_end(GrpcCall *call)
{
	Client *client = call->owner;
	EtcdClient *etcd = client->connection;

	if (call->status != 0 || call->method->streaming)
		errx(1, "%s ended with status %ld: %s", call->method->path, call->status,
			 call->complaint);
	etcd->next(client);
}

static void
etcd_receive(Client *client)
{
	EtcdClient *etcd = client->connection;

	if (!grpc_receive(etcd->channel))
		errx(1, "lost the connection to the server");
}

/* Clients that were opened together lie side by side, and share options.connections. */
static int
etcd_connect(Client *client, const char *conninfo)
{
	EtcdClient *etcd = allocate(1, sizeof(EtcdClient));
	struct sockaddr_in address = loopback_address(options.etcd);

	(void) conninfo;
	client->connection = etcd;
	etcd->call = (GrpcCall){.owner = client, .on_message = on_message, .on_end = on_end};
	if (options.connections > 0 && client->index >= options.connections)
	{
		etcd->channel = ((EtcdClient *) client[-options.connections].connection)->channel;
		return -1;
	}
	etcd->channel =
		grpc_connect((struct sockaddr *) &address, sizeof address, options.tls != 0);
	if (etcd->channel == NULL)
		err(1, "could not connect to the server");
	grpc_set_token(etcd->channel, options.token);
	return grpc_socket(etcd->channel);
}

const Store etcd_store = {etcd_connect, etcd_send, etcd_receive};
