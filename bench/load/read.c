/* Reads: single keys, single pages and whole paged loads. */
#include <err.h>
#include <inttypes.h>
#include <sys/param.h>

#include "data.h"
#include "meter.h"
#include "options.h"
#include "workloads.h"

static int64_t versions_seen;

void
run_revision(void)
{
	Client *client = clients_open(1, NULL, NULL);

	report("revision", (double) client_call(client, (Request){.operation = OP_REVISION}));
}

/* Each row must be the very next key, with a whole value. */
static void
check_row(Client *client, const Row *row)
{
	int64_t expected = client->request.number + client->rows * options.stride;

	if (row->number != expected ||
		row->value_size != (options.keys_only ? 0 : options.size))
		errx(1, "expected key %" PRId64 ", got key %" PRId64 " with %" PRId64 " bytes",
			 expected, row->number, row->value_size);
	versions_seen += row->version;
}

static void
send_get(Client *client)
{
	client_send(client, (Request){.operation = OP_GET,
								  .number = random_below(options.keys),
								  .count = 1,
								  .revision = options.revision});
}

static void
send_page(Client *client)
{
	int64_t size = MIN(options.batch, options.keys);

	client_send(client, (Request){.operation = OP_RANGE,
								  .number = random_below(options.keys - size + 1),
								  .count = size,
								  .revision = options.revision});
}

static void
read_done(Client *client)
{
	if (client->rows != client->request.count)
		errx(1, "a read returned %" PRId64 " keys instead of %" PRId64, client->rows,
			 client->request.count);
	meter_record(client->sent_at, client->rows);
	if (meter_running())
		(client->request.operation == OP_GET ? send_get : send_page)(client);
}

void
run_get(void)
{
	meter_drive(clients_open(options.clients, check_row, read_done), send_get);
	meter_report();
}

void
run_page(void)
{
	meter_drive(clients_open(options.clients, check_row, read_done), send_page);
	meter_report();
}

/* Reads all of the prefix at one revision, and makes sure that no key is missing. */
void
scan_prefix(Client *client, int64_t page_size)
{
	Request page = {.operation = options.packed ? OP_PACKED_RANGE : OP_RANGE,
					.count = page_size};
	int64_t expected = howmany(options.keys, options.stride);
	int64_t found = 0;

	page.revision = client_call(client, (Request){.operation = OP_REVISION});
	do
	{
		client_call(client, page);
		if (options.etcd != 0 && client->result != expected - found)
			errx(1, "a page counts %" PRId64 " keys instead of %" PRId64, client->result,
				 expected - found);
		found += client->rows;
		page.number = client->last_row.number + options.stride;
	} while (client->rows == page_size);
	if (found != expected)
		errx(1, "a load found %" PRId64 " keys instead of %" PRId64, found, expected);
}

/* Only whole loads count: in etcd the early pages cost more than the late ones. */
void
run_scan(void)
{
	Client *client = clients_open(1, check_row, NULL);

	meter_start();
	while (meter_running())
	{
		double began = now();

		versions_seen = 0;
		scan_prefix(client, options.batch);
		meter_record(began, howmany(options.keys, options.stride));
	}
	meter_report();
	report("versions", (double) versions_seen);
}
