/*
 * The lock of etcd's Go client. A contender puts a key of its own under the lock's
 * prefix, and waits until every older key there is gone.
 */
#include <err.h>

#include "etcd.h"

static void find_predecessor(Client *client);

static void
take_step(Client *client, const GrpcMethod *method, const void *request,
		  void (*read)(Client *, void *), void (*next)(Client *))
{
	EtcdClient *etcd = client->connection;

	etcd->read = read;
	etcd->next = next;
	etcd_call(client, method, request);
}

/* A read of the contender that came first, or last. */
static Etcdserverpb__RangeRequest
one_contender(const Client *client, Key bounds[2], bool last)
{
	Etcdserverpb__RangeRequest range = ETCDSERVERPB__RANGE_REQUEST__INIT;

	bounds[0] = prefix_key(client->request.prefix);
	bounds[1] = prefix_end(client->request.prefix);
	range.key = key_bytes(&bounds[0]);
	range.range_end = key_bytes(&bounds[1]);
	range.limit = 1;
	range.sort_target = ETCDSERVERPB__RANGE_REQUEST__SORT_TARGET__CREATE;
	range.sort_order = last ? ETCDSERVERPB__RANGE_REQUEST__SORT_ORDER__DESCEND
							: ETCDSERVERPB__RANGE_REQUEST__SORT_ORDER__ASCEND;
	return range;
}

static void
read_own_key(Client *client, void *message)
{
	const Etcdserverpb__RangeResponse *response = message;

	if (response->n_kvs != 1 || response->kvs[0]->create_revision != client->result)
		errx(1, "a contender's key was gone when its turn came");
}

static void
read_departure(Client *client, void *message)
{
	const Etcdserverpb__WatchResponse *response = message;

	if (response->canceled)
		errx(1, "a contender's watch was cancelled");
	for (size_t i = 0; i < response->n_events; i++)
		if (response->events[i]->type == MVCCPB__EVENT__EVENT_TYPE__DELETE)
		{
			find_predecessor(client);
			return;
		}
}

static void
await_predecessor(Client *client)
{
	EtcdClient *etcd = client->connection;
	Etcdserverpb__WatchRequest watch = ETCDSERVERPB__WATCH_REQUEST__INIT;
	Etcdserverpb__WatchCreateRequest create = ETCDSERVERPB__WATCH_CREATE_REQUEST__INIT;

	create.key = key_bytes(&etcd->predecessor);
	create.start_revision = etcd->seen_at;
	watch.request_union_case = ETCDSERVERPB__WATCH_REQUEST__REQUEST_UNION_CREATE_REQUEST;
	watch.create_request = &create;
	take_step(client, &etcd_watch, &watch, read_departure, NULL);
}

static void
confirm_own_key(Client *client)
{
	EtcdClient *etcd = client->connection;
	Etcdserverpb__RangeRequest range = ETCDSERVERPB__RANGE_REQUEST__INIT;

	range.key = key_bytes(&etcd->lock_key);
	take_step(client, &etcd_range, &range, read_own_key, client_done);
}

static void
read_predecessor(Client *client, void *message)
{
	const Etcdserverpb__RangeResponse *response = message;
	EtcdClient *etcd = client->connection;

	if (response->n_kvs == 0)
		return;
	etcd->predecessor = key_copy(response->kvs[0]->key.data, response->kvs[0]->key.len);
	etcd->seen_at = response->header->revision;
	etcd->next = await_predecessor;
}

static void
find_predecessor(Client *client)
{
	Key bounds[2];
	Etcdserverpb__RangeRequest range = one_contender(client, bounds, true);

	range.max_create_revision = client->result - 1;
	take_step(client, &etcd_range, &range, read_predecessor, confirm_own_key);
}

/* The token is the revision at which the contender joined. */
static void
read_holder(Client *client, void *message)
{
	const Etcdserverpb__TxnResponse *response = message;
	EtcdClient *etcd = client->connection;

	if (!response->succeeded || response->n_responses != 2 ||
		response->responses[1]->response_range->n_kvs != 1)
		errx(1, "a contender could not join the queue");
	client->result = response->header->revision;
	if (response->responses[1]->response_range->kvs[0]->create_revision == client->result)
		etcd->next = client_done;
}

void
mutex_lock(Client *client)
{
	EtcdClient *etcd = client->connection;
	Key bounds[2];
	Etcdserverpb__RangeRequest first = one_contender(client, bounds, false);
	Etcdserverpb__RangeRequest own = ETCDSERVERPB__RANGE_REQUEST__INIT;
	Etcdserverpb__PutRequest put = ETCDSERVERPB__PUT_REQUEST__INIT;
	Etcdserverpb__Compare absent = ETCDSERVERPB__COMPARE__INIT;
	Etcdserverpb__RequestOp steps[] = {put_step(&put), range_step(&own),
									   range_step(&first)};
	Etcdserverpb__TxnRequest txn = ETCDSERVERPB__TXN_REQUEST__INIT;

	etcd->lock_key = key_for(client->request.prefix, client->request.lease);
	absent.key = own.key = put.key = key_bytes(&etcd->lock_key);
	absent.target = ETCDSERVERPB__COMPARE__COMPARE_TARGET__CREATE;
	absent.target_union_case = ETCDSERVERPB__COMPARE__TARGET_UNION_CREATE_REVISION;
	put.lease = client->request.lease;
	txn.n_compare = 1;
	txn.compare = (Etcdserverpb__Compare *[]){&absent};
	txn.n_success = txn.n_failure = 2;
	txn.success = (Etcdserverpb__RequestOp *[]){&steps[0], &steps[2]};
	txn.failure = (Etcdserverpb__RequestOp *[]){&steps[1], &steps[2]};
	take_step(client, &etcd_txn, &txn, read_holder, find_predecessor);
}

static void
read_release(Client *client, void *message)
{
	const Etcdserverpb__DeleteRangeResponse *response = message;

	(void) client;
	if (response->deleted != 1)
		errx(1, "a holder's key was gone before it unlocked");
}

void
mutex_unlock(Client *client)
{
	EtcdClient *etcd = client->connection;
	Etcdserverpb__DeleteRangeRequest release = ETCDSERVERPB__DELETE_RANGE_REQUEST__INIT;

	release.key = key_bytes(&etcd->lock_key);
	take_step(client, &etcd_delete_range, &release, read_release, client_done);
}
