/*
 * watch.c
 *	  The requests of the Watch service.
 *
 * Clients pair the answers to their creations by position, and may cancel a watcher
 * that has not been confirmed.  So each request is a step in a queue, and is answered
 * in its turn.
 */
#include <string.h>
#include <sys/param.h>

#include "service/watch.h"

/* What all streams together may have left to send before their watchers rest. */
#define TOTAL_BACKLOG ((size_t) 64 * 1024 * 1024)

typedef struct WatchStep
{
	TAILQ_ENTRY(WatchStep) link;
	WatchStream *stream;
	Etcdserverpb__WatchRequest__RequestUnionCase kind;
	Job *job;		  /* that it waits for */
	int64_t revision; /* that the job gave */
	int64_t id;

	/* Of a creation. */
	char *refusal;
	KeyRange range;
	int64_t start;
	int options;
} WatchStep;

static size_t step_count;
static size_t total_backlog;

static void
free_step(WatchStep *step)
{
	TAILQ_REMOVE(&step->stream->steps, step, link);
	step_count--;
	job_abandon(step->job);
	range_free(&step->range);
	free(step->refusal);
	free(step);
}

static void
free_watch(Watch *watch)
{
	WatchStream *stream = watch->stream;

	if (watch->is_resting)
		TAILQ_REMOVE(&stream->resting, watch, among_resting);
	watcher_remove(watch->watcher);
	HASH_DEL(stream->watches, watch);
	free(watch);
}

static Watch *
find_watch(WatchStream *stream, int64_t id)
{
	Watch *watch;

	HASH_FIND(hh, stream->watches, &id, sizeof(id), watch);
	return watch;
}

/* Some clients of the JSON API ignore "canceled", and would wait for ever. */
static void
end_if_empty(WatchStream *stream)
{
	if (stream->call->is_json && stream->is_half_closed && stream->watches == NULL &&
		TAILQ_EMPTY(&stream->steps))
		call_refuse(stream->call, NO_REFUSAL);
}

static void
on_half_closed(Call *call)
{
	WatchStream *stream = call->state;

	stream->is_half_closed = true;
	end_if_empty(stream);
}

/* Only a fall below CALL_BACKLOG_LOW is reported, so less than that is not counted. */
static size_t
measure_backlog(WatchStream *stream)
{
	size_t backlog = stream->call->transport->backlog(stream->call);

	total_backlog -= stream->backlog;
	stream->backlog = backlog < CALL_BACKLOG_LOW ? 0 : backlog;
	total_backlog += stream->backlog;
	return backlog;
}

/*
 * A stream with room takes a revision of any size, so large ones go to a few at a time.
 */
static Room
room_for(void *owner, size_t bytes)
{
	Watch *watch = owner;
	size_t share = MIN(TOTAL_BACKLOG / service_counters.watch_streams, CALL_BACKLOG_HIGH);

	if (measure_backlog(watch->stream) >= MAX(share, CALL_BACKLOG_LOW))
	{
		watch->is_resting = true;
		TAILQ_INSERT_TAIL(&watch->stream->resting, watch, among_resting);
		return ROOM_NONE;
	}
	return bytes > CALL_BACKLOG_LOW && total_backlog > TOTAL_BACKLOG ? ROOM_SCARCE
																	 : ROOM_ENOUGH;
}

static void
on_drained(Call *call)
{
	WatchStream *stream = call->state;
	Watch *watch;

	measure_backlog(stream);
	while ((watch = TAILQ_FIRST(&stream->resting)) != NULL)
	{
		TAILQ_REMOVE(&stream->resting, watch, among_resting);
		watch->is_resting = false;
		watcher_resume(watch->watcher);
	}
}

static void
deliver(void *owner, const Delivery *delivery)
{
	Watch *watch = owner;

	watch_send_events(watch, delivery);
	measure_backlog(watch->stream);
}

static void
on_failed(void *owner, Failure failure, int64_t oldest)
{
	Watch *watch = owner;
	WatchStream *stream = watch->stream;

	watch_send_canceled(stream, watch->id,
						oldest != 0 ? NULL : watch_reason(refusal_of(failure, "")),
						oldest);
	free_watch(watch);
	end_if_empty(stream);
}

/*
 * A client resumes every watcher of the stream after the revision of a progress response.
 * So all must have reached it, none may have been told of a later one, and none may start
 * beyond it.
 */
static void
report_progress(void *owner)
{
	WatchStream *stream = owner;
	int64_t needed = MAX(stream->progress.revision, stream->reported);
	int64_t reached = stream->watches != NULL ? INT64_MAX : needed;
	int64_t latest_start = 0;

	stream->progress.revision = needed;
	for (Watch *watch = stream->watches; watch && reached >= needed;
		 watch = watch->hh.next)
	{
		reached = MIN(reached, watcher_position(watch->watcher));
		latest_start = MAX(latest_start, watch->start);
	}
	if (reached < needed || reached < latest_start - 1)
		return;

	for (; stream->progress_requests > 0; stream->progress_requests--)
		watch_send_progress(stream, NO_WATCH_ID, reached);
	feed_forget(&stream->progress);
}

static void
notify_quiet(evutil_socket_t socket, short what, void *argument)
{
	WatchStream *stream = argument;

	for (Watch *watch = stream->watches; watch != NULL; watch = watch->hh.next)
	{
		int64_t position = watcher_position(watch->watcher);

		if ((watch->options & WATCH_PROGRESS) && watch->is_quiet &&
			!watcher_lags(watch->watcher) && position >= watch->start - 1 &&
			stream->call->transport->backlog(stream->call) < CALL_BACKLOG_HIGH)
			watch_send_progress(stream, watch->id, position);
		watch->is_quiet = true;
	}
}

static void
start_notifying(WatchStream *stream)
{
	int64_t interval = service_settings->progress_notify_interval_ms;

	stream->notifier =
		allocated(event_new(service_loop, -1, EV_PERSIST, notify_quiet, stream));
	event_add(stream->notifier,
			  &(struct timeval){interval / 1000, interval % 1000 * 1000});
}

static void
create_watch(WatchStream *stream, WatchStep *step, bool is_new)
{
	static const WatcherHooks hooks = {room_for, deliver, on_failed};
	Watch *watch = allocated(malloc(sizeof(Watch)));
	WatchTerms terms = {.range = step->range,
						.start = step->start != 0 ? step->start : step->revision + 1,
						.head = step->revision,
						.head_is_new = is_new,
						.with_previous = step->options & WATCH_PREVIOUS};

	if (step->id == 0)
	{
		while (find_watch(stream, stream->next_id) != NULL)
			stream->next_id++;
		step->id = stream->next_id++;
	}
	*watch = (Watch){.id = step->id,
					 .stream = stream,
					 .options = step->options,
					 .start = terms.start,
					 .is_quiet = true};
	HASH_ADD(hh, stream->watches, id, sizeof(watch->id), watch);
	watch_send_created(stream, watch->id, step->revision);
	watch->watcher = watcher_add(stream->call->role, &terms, &hooks, watch);
	if ((watch->options & WATCH_PROGRESS) && stream->notifier == NULL)
		start_notifying(stream);
}

/* Returns whether a watcher has come to an end. */
static bool
take_step(WatchStream *stream, WatchStep *step, bool is_new)
{
	Watch *watch = find_watch(stream, step->id);

	if (step->kind == ETCDSERVERPB__WATCH_REQUEST__REQUEST_UNION_PROGRESS_REQUEST)
	{
		stream->progress.revision = MAX(stream->progress.revision, step->revision);
		stream->progress_requests++;
		feed_expect(stream->call->role, &stream->progress);
	}
	else if (step->kind == ETCDSERVERPB__WATCH_REQUEST__REQUEST_UNION_CANCEL_REQUEST)
	{
		if (watch == NULL)
			return false;
		free_watch(watch);
		watch_send_canceled(stream, step->id, NULL, 0);
		return true;
	}
	else if (step->refusal != NULL || step->id == NO_WATCH_ID ||
			 (step->id != 0 && watch != NULL))
	{
		watch_send_canceled(stream, NO_WATCH_ID,
							step->refusal != NULL
								? step->refusal
								: "mvcc: duplicate watch ID provided on the WatchStream",
							0);
		return true;
	}
	else
		create_watch(stream, step, is_new);
	return false;
}

/* "newest" is the step whose outcome is being handled.  This may end the call. */
static void
take_steps(WatchStream *stream, const WatchStep *newest)
{
	bool any_ended = false;
	WatchStep *next;

	for (WatchStep *step = TAILQ_FIRST(&stream->steps); step && !step->job; step = next)
	{
		next = TAILQ_NEXT(step, link);
		any_ended |= take_step(stream, step, step == newest);
		free_step(step);
	}
	if (any_ended)
		end_if_empty(stream);
}

static void
refuse_step(WatchStep *step, const char *reason)
{
	step->refusal = allocated(strdup(reason));
}

static void
on_revision(void *owner, const Outcome *outcome)
{
	WatchStep *step = owner;
	bool is_refused =
		step->kind == ETCDSERVERPB__WATCH_REQUEST__REQUEST_UNION_CREATE_REQUEST &&
		(outcome->failure == FAILURE_DENIED || outcome->failure == FAILURE_CREDENTIALS);

	step->job = NULL;
	step->revision = outcome->response.revision;
	if (is_refused)
		refuse_step(step, watch_reason(refusal_of(outcome->failure, "")));
	else if (call_failed(step->stream->call, outcome))
		return;
	take_steps(step->stream, step);
}

static int
options_of(const Etcdserverpb__WatchCreateRequest *request)
{
	int options = (request->prev_kv ? WATCH_PREVIOUS : 0) |
				  (request->fragment ? WATCH_FRAGMENT : 0) |
				  (request->progress_notify ? WATCH_PROGRESS : 0);

	for (size_t i = 0; i < request->n_filters; i++)
	{
		if (request->filters[i] == ETCDSERVERPB__WATCH_CREATE_REQUEST__FILTER_TYPE__NOPUT)
			options |= WATCH_NO_PUT;
		if (request->filters[i] ==
			ETCDSERVERPB__WATCH_CREATE_REQUEST__FILTER_TYPE__NODELETE)
			options |= WATCH_NO_DELETE;
	}
	return options;
}

/* A read of no rows gives the current revision, and has the server judge the rights. */
static void
prepare_creation(WatchStep *step, const Etcdserverpb__WatchCreateRequest *request)
{
	Call *call = step->stream->call;
	PackedSpan span = span_from(request->key, request->range_end);
	Refusal refusal = auth_identify(call);

	if (span.key.length == 0)
		span.key = (PackedBytes){"\0", 1};
	if (request->start_revision < 0)
		refuse_step(step, refusal_of(FAILURE_COMPACTED, "").text);
	else if (refusal.code != GRPC_OK)
		refuse_step(step, watch_reason(refusal));
	else if (span.end.length > 0 && bound_compare(span.key, span.end) >= 0)
		refuse_step(step, "mvcc: watcher range is empty");
	else if (watchers_count() + step_count > service_settings->max_watchers)
		refuse_step(step, watch_reason(refusal_of(FAILURE_OVERLOADED, "")));
	else
	{
		step->range = range_of_span(span);
		step->id = request->watch_id;
		step->start = request->start_revision;
		step->options = options_of(request);
		step->job =
			job_be_patient(request_look(call->role, &step->range, on_revision, step));
	}
}

static void
on_ended(Call *call)
{
	WatchStream *stream = call->state;

	for (WatchStep *step = TAILQ_FIRST(&stream->steps), *next; step; step = next)
	{
		next = TAILQ_NEXT(step, link);
		free_step(step);
	}
	while (stream->watches != NULL)
		free_watch(stream->watches);
	feed_forget(&stream->progress);
	if (stream->notifier != NULL)
		event_free(stream->notifier);
	total_backlog -= stream->backlog;
	service_counters.watch_streams--;
	free(stream);
}

static WatchStream *
stream_of(Call *call)
{
	static const CallHooks hooks = {on_half_closed, on_drained, on_ended};
	WatchStream *stream = call->state;

	if (stream != NULL)
		return stream;
	stream = call->state = allocated(malloc(sizeof(WatchStream)));
	*stream = (WatchStream){.call = call,
							.progress = {.advanced = report_progress, .owner = stream}};
	TAILQ_INIT(&stream->steps);
	TAILQ_INIT(&stream->resting);
	call->hooks = &hooks;
	service_counters.watch_streams++;
	return stream;
}

void
watch_receive(Call *call, const ProtobufCMessage *message)
{
	const Etcdserverpb__WatchRequest *request = (const void *) message;
	WatchStream *stream = stream_of(call);
	WatchStep *step;

	/* There is room to cancel every watcher at once. */
	if (step_count + stream->progress_requests >
		2 * service_settings->max_watchers + 1000)
	{
		call_refuse(call, refusal_of(FAILURE_OVERLOADED, ""));
		return;
	}
	step = allocated(malloc(sizeof(WatchStep)));
	*step = (WatchStep){.stream = stream, .kind = request->request_union_case};
	TAILQ_INSERT_TAIL(&stream->steps, step, link);
	step_count++;

	if (step->kind == ETCDSERVERPB__WATCH_REQUEST__REQUEST_UNION_CREATE_REQUEST)
		prepare_creation(step, request->create_request);
	else if (step->kind == ETCDSERVERPB__WATCH_REQUEST__REQUEST_UNION_CANCEL_REQUEST)
		step->id = request->cancel_request->watch_id;
	else if (step->kind == ETCDSERVERPB__WATCH_REQUEST__REQUEST_UNION_PROGRESS_REQUEST &&
			 auth_identify(call).code == GRPC_OK)
		step->job = job_be_patient(request_revision(call->role, on_revision, step));
	else
		free_step(step);
	take_steps(stream, NULL);
}
