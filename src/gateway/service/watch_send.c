/*
 * watch_send.c
 *	  The responses of the Watch service.
 *
 * The watchers of one range are given the same delivery one after another, so its
 * events are encoded for the first and kept for the rest.
 */
#include <stdio.h>
#include <sys/param.h>

#include "service/watch.h"

#define KEPT_BYTES ((size_t) 2 * 1024 * 1024)

/* Events as fields of a WatchResponse. */
typedef struct Encoding
{
	Packer bytes;
	uint64_t serial;
	size_t changes;
	size_t events;
	size_t *ends; /* of each event */
} Encoding;

static Encoding encodings[WATCH_ENCODINGS];

static void
send_response(WatchStream *stream, Etcdserverpb__WatchResponse *response,
			  int64_t revision, const char *events, size_t length)
{
	ResponseHeader header = header_at(revision);

	response->header = &header;
	stream->call->transport->send(stream->call, &response->base, (const uint8_t *) events,
								  length);
	response->header = NULL;
}

void
watch_send_created(WatchStream *stream, int64_t id, int64_t revision)
{
	Etcdserverpb__WatchResponse response = ETCDSERVERPB__WATCH_RESPONSE__INIT;

	response.watch_id = id;
	response.created = true;
	send_response(stream, &response, revision, NULL, 0);
}

void
watch_send_progress(WatchStream *stream, int64_t id, int64_t revision)
{
	Etcdserverpb__WatchResponse response = ETCDSERVERPB__WATCH_RESPONSE__INIT;

	response.watch_id = id;
	send_response(stream, &response, revision, NULL, 0);
}

void
watch_send_canceled(WatchStream *stream, int64_t id, const char *reason,
					int64_t compact_revision)
{
	Etcdserverpb__WatchResponse response = ETCDSERVERPB__WATCH_RESPONSE__INIT;

	response.watch_id = id;
	response.created = id == NO_WATCH_ID;
	response.canceled = true;
	response.compact_revision = compact_revision;
	if (reason != NULL)
		response.cancel_reason = (char *) reason;
	send_response(stream, &response, compact_revision != 0 ? 0 : database_state->revision,
				  NULL, 0);
}

const char *
watch_reason(Refusal refusal)
{
	static char reason[256];

	snprintf(reason, sizeof(reason), "rpc error: code = %s desc = %s",
			 grpc_code_names[refusal.code], refusal.text);
	return reason;
}

/* A response of one event and nothing else is that event as a field. */
static void
encode_event(Packer *bytes, const Change *change, bool with_previous)
{
	Etcdserverpb__WatchResponse response = ETCDSERVERPB__WATCH_RESPONSE__INIT;
	Mvccpb__Event event = MVCCPB__EVENT__INIT;
	Mvccpb__Event *events = &event;
	Mvccpb__KeyValue kv = key_value_from(&change->entry);
	Mvccpb__KeyValue previous = key_value_from(&change->previous);

	/* Tags, lengths and numbers take less than this. */
	size_t most = 256 + kv.key.len + kv.value.len + previous.key.len + previous.value.len;

	event.kv = &kv;
	if (kv.version == 0)
		event.type = MVCCPB__EVENT__EVENT_TYPE__DELETE;
	if (with_previous && previous.version != 0)
		event.prev_kv = &previous;
	response.n_events = 1;
	response.events = &events;

	if (bytes->capacity - bytes->length < most)
	{
		bytes->capacity = 2 * bytes->capacity + most;
		bytes->data = allocated(realloc(bytes->data, bytes->capacity));
	}
	bytes->length += etcdserverpb__watch_response__pack(
		&response, (uint8_t *) bytes->data + bytes->length);
}

static const Encoding *
encode(const Delivery *delivery, int options)
{
	Encoding *encoding = &encodings[options % WATCH_ENCODINGS];

	if (encoding->serial == delivery->serial && encoding->changes == delivery->count)
		return encoding;
	if (encoding->bytes.capacity > KEPT_BYTES)
		ew_pack_free(&encoding->bytes);
	encoding->bytes.length = 0;
	encoding->serial = delivery->serial;
	encoding->changes = delivery->count;
	encoding->events = 0;
	encoding->ends =
		allocated(reallocarray(encoding->ends, delivery->count, sizeof(size_t)));

	for (size_t i = 0; i < delivery->count; i++)
	{
		const Change *change = delivery->changes[i];

		if (options & (change->entry.version == 0 ? WATCH_NO_DELETE : WATCH_NO_PUT))
			continue;
		encode_event(&encoding->bytes, change, options & WATCH_PREVIOUS);
		encoding->ends[encoding->events++] = encoding->bytes.length;
	}
	return encoding;
}

/*
 * The header has the revision through which this watcher is complete: some resume from
 * it.
 */
void
watch_send_events(Watch *watch, const Delivery *delivery)
{
	Etcdserverpb__WatchResponse response = ETCDSERVERPB__WATCH_RESPONSE__INIT;
	const Encoding *encoding = encode(delivery, watch->options);
	size_t most = service_settings->max_request_bytes + MESSAGE_MARGIN_BYTES;
	size_t start = 0;

	response.watch_id = watch->id;
	for (size_t sent = 0; sent < encoding->events;)
	{
		size_t end = watch->options & WATCH_FRAGMENT ? sent + 1 : encoding->events;

		while (end < encoding->events && encoding->ends[end] - start < most)
			end++;
		response.fragment = end < encoding->events;
		send_response(watch->stream, &response, delivery->through,
					  encoding->bytes.data + start, encoding->ends[end - 1] - start);
		start = encoding->ends[end - 1];
		sent = end;
	}
	if (encoding->events > 0)
	{
		watch->is_quiet = false;
		watch->stream->reported = MAX(watch->stream->reported, delivery->through);
		service_counters.events += encoding->events;
	}
}
