/* Writes: puts, transactions, compare-and-swap and plain SQL. */
#include <err.h>
#include <sys/param.h>

#include "buffer.h"
#include "data.h"
#include "meter.h"
#include "options.h"
#include "workloads.h"

/* A prime above any number of keys: its multiples visit each key once, scattered. */
#define SCATTER 1000000007

/* What a client does after a write. It sends nothing to end its run. */
static DoneCallback send_next;

static int64_t issued;
static int64_t *mod_revisions;

static void
write_done(Client *client)
{
	bool many =
		client->request.operation == OP_PUT_MANY || client->request.operation == OP_BATCH;

	meter_record(client->sent_at, many ? client->request.count : 1);
	send_next(client);
}

static void
drive_writers(DoneCallback send)
{
	send_next = send;
	meter_drive(clients_open(options.clients, NULL, write_done), send);
	meter_report();
}

/* A request is encoded when it is sent, so all clients can share this array. */
static int64_t *
batch_numbers(void)
{
	static int64_t *numbers;

	if (numbers == NULL)
		numbers = allocate(options.batch, sizeof(int64_t));
	return numbers;
}

static void
send_batch(Client *client, int64_t count)
{
	Operation many = options.packed ? OP_BATCH : OP_PUT_MANY;

	client_send(client, (Request){.operation = options.batch > 1 ? many : OP_PUT,
								  .number = batch_numbers()[0],
								  .numbers = batch_numbers(),
								  .count = count});
}

static void
send_fill(Client *client)
{
	int64_t keys = howmany(options.keys, options.stride);
	int64_t first = issued % keys;
	int64_t count = MIN(options.batch, MIN(keys - first, options.count - issued));

	for (int i = 0; i < count; i++)
		batch_numbers()[i] = (first + i) * options.stride;
	issued += count;
	if (count > 0)
		send_batch(client, count);
}

/* Makes options.count puts, going through the keys in order as often as that takes. */
void
run_fill(void)
{
	drive_writers(send_fill);
}

void
run_clear(void)
{
	client_call(clients_open(1, NULL, NULL), (Request){.operation = OP_CLEAR});
}

/*
 * A single put takes any key, and so does each of a batch. A transaction takes one from
 * each of options.batch parts of its client's share: etcd refuses a key twice, and none
 * waits for another's keys.
 */
static void
send_put(Client *client)
{
	int64_t part = options.keys / options.clients / options.batch;

	if (!meter_running())
		return;
	if (options.batch == 1 || options.packed)
		for (int i = 0; i < options.batch; i++)
			batch_numbers()[i] = random_below(options.keys);
	else if (part == 0)
		errx(2, "too few keys for so many clients and such batches");
	else
		for (int i = 0; i < options.batch; i++)
			batch_numbers()[i] =
				(client->index * options.batch + i) * part + random_below(part);
	send_batch(client, options.batch);
}

void
run_put(void)
{
	if (options.watchers > 0)
		watch_other_prefixes();
	drive_writers(send_put);
}

static void
note_mod_revision(Client *client, const Row *row)
{
	(void) client;
	if (row->number >= options.keys)
		errx(1, "the prefix holds a foreign key");
	mod_revisions[row->number] = row->revision;
}

static void
send_cas(Client *client)
{
	int64_t number = issued * SCATTER % options.keys;

	if (issued == options.keys || !meter_running())
		return;
	if (++issued > options.keys / 4)
		meter_end_warmup();
	client_send(client, (Request){.operation = OP_PUT_IF,
								  .number = number,
								  .revision = mod_revisions[number]});
}

static void
learn_revisions(void)
{
	mod_revisions = allocate(options.keys, sizeof(int64_t));
	options.keys_only = true;
	scan_prefix(clients_open(1, note_mod_revision, NULL), options.keys + 1);
}

/* Learns every revision beforehand and swaps a key at most once, so no read is timed. */
void
run_cas(void)
{
	learn_revisions();
	drive_writers(send_cas);
}

static void
send_update(Client *client)
{
	int64_t share = options.keys / options.clients;
	int64_t number = client->index * share + random_below(share);

	if (client->request.operation == OP_UPDATE)
		mod_revisions[client->request.number] = client->result;
	if (meter_running())
		client_send(client, (Request){.operation = OP_UPDATE,
									  .number = number,
									  .revision = mod_revisions[number]});
}

/* Each client swaps keys of its own, and takes the new revision from the answer. */
void
run_update(void)
{
	if (options.keys < options.clients)
		errx(2, "too few keys for so many clients");
	learn_revisions();
	drive_writers(send_update);
}

void
run_compact(void)
{
	client_call(clients_open(1, NULL, NULL),
				(Request){.operation = OP_COMPACT, .revision = options.revision});
}

static void
send_sql(Client *client)
{
	int64_t statement = client->request.operation == OP_SQL
							? client->request.count + 1
							: random_below(options.statement_count);

	if (meter_running())
		client_send(client, (Request){.operation = OP_SQL,
									  .count = statement % options.statement_count,
									  .number = random_below(options.keys)});
}

/* Each client runs the statements in turn. They must return or change exactly one row. */
void
run_sql(void)
{
	if (options.statement_count == 0)
		errx(2, "give at least one sql=STATEMENT");
	drive_writers(send_sql);
}
