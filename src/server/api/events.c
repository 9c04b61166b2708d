/*
 * events.c
 *	  Turns what an EventReader delivers into rows of type event or event_bytes.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "api/api.h"

static const Version no_version;

static void
send_row(EventResult *out, int64 revision, const text *type, const Event *event,
		 const Version *prev, const bool *more)
{
	bool creates = event->version != 0 && event->create_revision == 0;
	ResultSet *result = &out->result;

	result_add(result, Int64GetDatum(revision), false);
	result_add_text(result, type);
	result_add_stored(result, out->form, event->key, event->key, revision);
	result_add_stored(result, out->form, event->value, event->key, revision);
	result_add_stored(result, out->form, prev->event.value, event->key, prev->revision);
	result_add_number(result, creates ? revision : event->create_revision);
	result_add_number(result, event->version);
	result_add_number(result, event->lease);
	result_add(result, BoolGetDatum(more && *more), more == NULL);
	if (out->form == AS_BYTES)
	{
		result_add_number(result, prev->event.create_revision);
		result_add_number(result, prev->revision);
		result_add_number(result, prev->event.version);
		result_add_number(result, prev->event.lease);
	}
	result_send(result);
}

static void
send_event(int64 revision, const Event *event, const Version *prev, void *arg)
{
	EventResult *out = arg;

	send_row(out, revision, event->version != 0 ? out->put : out->delete, event,
			 prev ? prev : &no_version, NULL);
}

/* Begin the function's result, and have the reader deliver into it. */
void
event_result_begin(EventResult *out, FunctionCallInfo fcinfo, Form form,
				   EventReader *reader)
{
	out->form = form;
	out->put = cstring_to_text("put");
	out->delete = cstring_to_text("delete");
	result_begin_page(&out->result, fcinfo);
	reader->deliver = send_event;
	reader->arg = out;
}

/* Add the progress row, which holds the reader's cursor. */
void
event_result_end(EventResult *out, const EventReader *reader, bool more)
{
	send_row(out, reader->after + (reader->after_key != NULL),
			 cstring_to_text("progress"), &(Event){.key = reader->after_key}, &no_version,
			 &more);
}
