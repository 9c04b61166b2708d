#include "batch.h"

#include <err.h>

#include "data.h"
#include "options.h"
#include "packed/codec.h"

static PackedBytes
packed_key(const Key *key)
{
	return (PackedBytes){key->text, key->length};
}

static void
pack_page(Packer *packer, const Request *request)
{
	Key start = key_for(request->prefix, request->number);
	Key end = prefix_end(request->prefix);

	ew_pack_get(packer, &(PackedGet){.span = {packed_key(&start), packed_key(&end)},
									 .flags = options.keys_only ? PACKED_KEYS_ONLY : 0,
									 .revision = request->revision,
									 .max_rows = request->count});
}

void
batch_pack(Buffer *argument, const Request *request)
{
	static Packer packer;

	ew_pack_reset(&packer);
	if (request->operation == OP_PACKED_RANGE)
		pack_page(&packer, request);
	else
		for (int i = 0; i < request->count; i++)
		{
			Key key = key_for(request->prefix, request->numbers[i]);

			ew_pack_put(&packer, packed_key(&key),
						(PackedBytes){random_value(), options.size}, 0, 0);
		}
	if (packer.failed)
		errx(1, "out of memory");
	buffer_append(argument, packer.data, packer.length);
}

/* Each put must have a revision of its own. */
void
batch_unpack(Client *client, const char *result, size_t length)
{
	bool writes = client->request.operation == OP_BATCH;
	Unpacker unpacker = ew_unpacker(result, length);
	PackedAnswer answer;
	PackedResponse response;
	PackedEntry entry;

	for (int64_t left = writes ? client->request.count : 1; left > 0; left--)
	{
		if (!ew_unpack_answer(&unpacker, &answer) ||
			answer.status != (writes ? PACKED_WROTE : PACKED_READ) ||
			!ew_unpack_response(&unpacker, &response) ||
			(writes && response.revision <= client->result))
			errx(1, "a request of a batch failed, or got no new revision");
		client->result = response.revision;
		for (size_t i = 0; i < response.items && ew_unpack_entry(&unpacker, &entry); i++)
			client_row(client,
					   &(Row){.number = key_number(entry.key.data, entry.key.length),
							  .revision = entry.mod_revision,
							  .version = entry.version,
							  .value_size = (int64_t) entry.value.length});
	}
	if (unpacker.failed || unpacker.left > 0)
		errx(1, "the result of a batch is malformed");
}
