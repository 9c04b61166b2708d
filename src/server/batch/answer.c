/*
 * answer.c
 *	  Completes the responses, once the revisions are known.
 *
 * Gets decide no write, so they are read now, from history, at the revision that
 * their request has in the order of all commits.  Two requests that each put a key
 * and read the oldest therefore agree on which that is.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "batch/internal.h"

#define RESULT_BLOCK_BYTES ((Size) 256 * 1024)

typedef struct Answering
{
	Batch *batch;
	const ReadPoint *point;
	const Numbers *numbers;
	KeyReader reader;
	bool writers_only;

	/* Of the request in hand. */
	int64 before;  /* the revision that it follows */
	int64 own;	   /* the one that it has, if it changes anything */
	bool changed;  /* it has, so far */
	List *written; /* the ranges of its puts and deletes so far */
} Answering;

/* Begin a response of the request that a pass has in hand. */
Response *
response_create(Batch *batch, const Operation *operation)
{
	Response *response = MemoryContextAllocZero(batch->context, sizeof(Response));

	response->request = &batch->requests[batch->current];
	response->operation = operation;
	return response;
}

/* Add an item that lasts as long as the response. */
void
response_add(Batch *batch, Response *response, void *item)
{
	MemoryContext caller = MemoryContextSwitchTo(batch->context);

	response->items = lappend(response->items, item);
	MemoryContextSwitchTo(caller);
}

/* In one piece, unless the value must be detoasted. */
static Version *
copy_version(const Version *version)
{
	text *value = version->event.value;
	bool is_plain = value && !VARATT_IS_EXTERNAL(value) && !VARATT_IS_COMPRESSED(value);
	Size key_room = MAXALIGN(VARSIZE_ANY(version->event.key));
	Size value_room = is_plain ? VARSIZE_ANY(value) : 0;
	Version *copy = palloc(sizeof(Version) + key_room + value_room);
	char *room = (char *) (copy + 1);

	*copy = *version;
	copy->event.key = memcpy(room, version->event.key, VARSIZE_ANY(version->event.key));
	if (value)
		copy->event.value = is_plain ? memcpy(room + key_room, value, value_room)
									 : pg_detoast_datum(value);
	return copy;
}

/* Add a copy of a version, whose value may be toasted or NULL. */
void
response_add_entry(Batch *batch, Response *response, const Version *version)
{
	Request *request = response->request;
	text *value = version->event.value;
	int64 size = (int64) sizeof(Version) + text_size(version->event.key) +
				 (value ? version->value_size : 0);
	MemoryContext caller;
	Version *entry;

	if (batch->result_bytes + size > batch->max_result_bytes)
		ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
						errmsg("results of the batch are too large"),
						errdetail("The limit is %d bytes.", batch->max_result_bytes),
						errhint("Read the keys in pages.")));
	batch->result_bytes += size;
	request->result_bytes += size;

	/* This kind of context does not round each entry up to a power of two. */
	if (request->results == NULL)
		request->results =
			GenerationContextCreate(batch->context, "etcdwatch results", 0,
									ALLOCSET_SMALL_INITSIZE, RESULT_BLOCK_BYTES);
	caller = MemoryContextSwitchTo(request->results);
	entry = copy_version(version);
	response->items = lappend(response->items, entry);
	MemoryContextSwitchTo(caller);
}

static bool
is_unread_get(const Response *response)
{
	return response->operation->kind == PACKED_GET &&
		   response->operation->get.revision == 0;
}

static bool
is_change(const Response *response)
{
	return response->changed;
}

static bool
response_any(const Response *response, bool (*test)(const Response *response))
{
	ListCell *cell;

	if (response->operation->kind != PACKED_TXN)
		return test(response);
	foreach(cell, response->items)
	{
		if (response_any(lfirst(cell), test))
			return true;
	}
	return false;
}

/* Will batch_answer() need a point to read at? */
bool
batch_reads_after_commit(const Batch *batch)
{
	for_each_request(request, batch)
	{
		if (request->status == 0 &&
			(request->writes == NIL || response_any(request->response, is_unread_get)))
			return true;
	}
	return false;
}

static KeySet
written_within(List *written, const KeyRange *range)
{
	KeyRange *parts = palloc(list_length(written) * sizeof(KeyRange));
	ListCell *cell;
	KeySet keys;
	int count = 0;

	foreach(cell, written)
	{
		parts[count] = *range;
		range_narrow(&parts[count], ((KeyRange *) lfirst(cell))->low,
					 ((KeyRange *) lfirst(cell))->high);
		count += !range_ends_by(&parts[count], parts[count].low);
	}
	keys = keyset_of(parts, count);
	pfree(parts);
	return keys;
}

static void
read_get(Answering *answering, Response *response)
{
	KeySet written;

	if (!answering->changed)
	{
		get_read(answering->batch, &answering->reader, response, answering->before, NULL);
		return;
	}
	written = written_within(answering->written, &response->operation->range);
	get_read(answering->batch, &answering->reader, response, answering->own, &written);
	pfree(written.ranges);
}

/* The real number of a revision that may be a PENDING_REVISION(). */
static int64
settled(const Answering *answering, int64 revision)
{
	return revision < 0 ? answering->numbers->first + pending_index(revision) : revision;
}

static int
compare_entries(const ListCell *a, const ListCell *b)
{
	return key_compare(((Version *) lfirst(a))->event.key,
					   ((Version *) lfirst(b))->event.key);
}

/* Complete what plan.c began. */
static void
answer_planned(Answering *answering, Response *response)
{
	PackedKind kind = response->operation->kind;
	ListCell *cell;

	if (is_unread_get(response))
		read_get(answering, response);
	else if (kind == PACKED_TXN)
	{
		foreach(cell, response->items)
			answer_planned(answering, lfirst(cell));
	}
	else if (kind != PACKED_GET)
	{
		foreach(cell, response->items)
		{
			Version *entry = lfirst(cell);

			entry->revision = settled(answering, entry->revision);
			entry->event.create_revision =
				settled(answering, entry->event.create_revision);
		}
		list_sort(response->items, compare_entries); /* newcomers came last */
		answering->changed |= response->changed;
		answering->written =
			lappend(answering->written, (void *) &response->operation->range);
	}
	response->revision = answering->changed ? answering->own : answering->before;
}

/* Run an operation that has no write on any branch. */
static Response *
answer_reading(Answering *answering, const Operation *operation)
{
	View view = {&(Claims){0}, answering->point, answering->before};
	Response *response = response_create(answering->batch, operation);
	ListCell *cell;

	response->revision = answering->before;
	if (operation->kind == PACKED_GET)
	{
		read_get(answering, response);
		return response;
	}

	response->succeeded = true;
	foreach(cell, operation->txn.compares)
		response->succeeded = response->succeeded && compare_holds(&view, lfirst(cell));
	foreach(cell, response->succeeded ? operation->txn.success : operation->txn.failure)
		response_add(answering->batch, response, answer_reading(answering, lfirst(cell)));
	return response;
}

static void
answer_request(Answering *answering, Request *request)
{
	const Numbers *numbers = answering->numbers;

	answering->own = numbers->first + request->revisions_before;
	answering->before =
		request->revisions_before > 0 ? answering->own - 1 : numbers->previous;
	answering->changed = false;
	answering->written = NIL;

	if (request->writes == NIL)
		request->response = answer_reading(answering, request->operation);
	else
		answer_planned(answering, request->response);
	request->status = answering->changed ? PACKED_WROTE : PACKED_READ;
}

static void
answer_requests(void *arg)
{
	Answering *answering = arg;
	Request *request;

	if (answering->point)
		reader_open(&answering->reader, answering->point, false);
	while ((request = batch_next(answering->batch)) != NULL)
	{
		if (request->writes != NIL || !answering->writers_only)
			answer_request(answering, request);
	}
	if (answering->point)
		reader_close(&answering->reader);
}

/* Reword an error, so that nobody takes it to mean that nothing was written. */
void
batch_refuse_after_commit(ErrorData *error)
{
	error->sqlerrcode = ERRCODE_T_R_STATEMENT_COMPLETION_UNKNOWN;
	error->message = psprintf("the writes were committed, but could not be answered: %s",
							  error->message);
}

/* Answer the open requests.  A point must cover the batch's revisions. */
void
batch_answer(Batch *batch, const ReadPoint *point, const Numbers *numbers)
{
	Answering answering = {.batch = batch, .point = point, .numbers = numbers};

	/* A read can be sent again, so it must not take the room of a write's results. */
	answering.writers_only = true;
	if (point && batch->committed)
		batch_pass(batch, answer_requests, &answering);
	answering.writers_only = false;
	batch_pass(batch, answer_requests, &answering);

	for_each_request(request, batch)
	{
		if (request->error && request->response &&
			response_any(request->response, is_change))
		{
			request->status = PACKED_FAILED;
			batch_refuse_after_commit(request->error);
		}
	}
}
