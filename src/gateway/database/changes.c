/*
 * changes.c
 *	  Calls watch(), and reads its rows.
 */
#include <stdlib.h>
#include <sys/param.h>

#include "database/feed.h"
#include "database/role.h"
#include "log.h"

/* A batch is copied to each watcher of a range, so it is smaller the more there are. */
#define FAN_OUT_BYTES ((size_t) 16 * 1024 * 1024)
#define MAX_BATCH_BYTES ((size_t) 1024 * 1024)
#define BYTES_PER_EVENT 64 /* beside its key and value */
#define LONG_POLL_SECONDS 5

typedef enum Column
{
	COLUMN_REVISION,
	COLUMN_TYPE,
	COLUMN_KEY,
	COLUMN_VALUE,
	COLUMN_PREV_VALUE,
	COLUMN_CREATE_REVISION,
	COLUMN_VERSION,
	COLUMN_LEASE,
	COLUMN_MORE,
	COLUMN_PREV_CREATE_REVISION,
	COLUMN_PREV_MOD_REVISION,
	COLUMN_PREV_VERSION,
	COLUMN_PREV_LEASE
} Column;

static const char watch[] =
	"SELECT * FROM etcdwatch.watch_bytes(from_keys => $1::bytea[], to_keys => $2::bytea[],"
	" after_revision => $3::int8, start_revision => $4::int8, with_prev => $5::bool,"
	" timeout => $6::interval, max_bytes => $7::int8, max_events => $8::int8)";

/* The feed deals with a lost session itself. */
static const Statement live = {.sql = watch, .lane = LANE_FEED};
static const Statement history = {.sql = watch, .lane = LANE_HISTORY};

static const Statement wake = {
	.sql = "SELECT etcdwatch.wake_watcher($1::int8::int4)",
	.lane = LANE_GETS,
};

static const Statement oldest = {
	.sql = "SELECT etcdwatch.oldest_revision($1::int8)",
	.lane = LANE_HISTORY,
};

static void
add_bounds(Packer *arguments, const ChangesRequest *request, bool high)
{
	size_t start = argument_begin_array(arguments, BYTEA_OID, request->range_count);

	for (size_t i = 0; i < request->range_count; i++)
		argument_bytes(arguments,
					   high ? request->ranges[i].high : request->ranges[i].low);
	argument_end(arguments, start);
}

Job *
changes_request(Role *role, LaneKind lane, const ChangesRequest *request, JobDone done,
				void *owner)
{
	Packer *arguments = request_begin();
	size_t max_bytes = MIN(FAN_OUT_BYTES / MAX(request->fan_out, 1), MAX_BATCH_BYTES);

	add_bounds(arguments, request, false);
	add_bounds(arguments, request, true);
	if (request->is_start)
		argument_null(arguments);
	argument_int64(arguments, request->after + request->is_start);
	if (!request->is_start)
		argument_null(arguments);
	argument_bool(arguments, request->with_previous);
	argument_seconds(arguments, request->waits ? LONG_POLL_SECONDS : 0);
	argument_int64(arguments, (int64_t) max_bytes + 1);
	argument_int64(arguments, (int64_t) (max_bytes / BYTES_PER_EVENT) + 1);
	return job_be_patient(pool_submit(&role->pool, lane == LANE_FEED ? &live : &history,
									  arguments, done, owner));
}

static void
read_change(const PGresult *rows, int row, Change *change)
{
	PackedEntry *entry = &change->entry;
	PackedEntry *previous = &change->previous;

	entry->key = column_bytes(rows, row, COLUMN_KEY);
	entry->mod_revision = column_int64(rows, row, COLUMN_REVISION);
	entry->version = column_int64(rows, row, COLUMN_VERSION);
	if (entry->version != 0)
	{
		entry->value = column_bytes(rows, row, COLUMN_VALUE);
		entry->create_revision = column_int64(rows, row, COLUMN_CREATE_REVISION);
		entry->lease = column_int64(rows, row, COLUMN_LEASE);
	}

	previous->version = column_int64(rows, row, COLUMN_PREV_VERSION);
	if (previous->version != 0)
	{
		previous->key = entry->key;
		previous->value = column_bytes(rows, row, COLUMN_PREV_VALUE);
		previous->create_revision = column_int64(rows, row, COLUMN_PREV_CREATE_REVISION);
		previous->mod_revision = column_int64(rows, row, COLUMN_PREV_MOD_REVISION);
		previous->lease = column_int64(rows, row, COLUMN_PREV_LEASE);
	}
}

Changes
changes_read(const PGresult *rows)
{
	int progress = PQntuples(rows) - 1;
	Changes batch = {.changes = allocated(calloc((size_t) progress + 1, sizeof(Change))),
					 .count = (size_t) progress,
					 .through = column_int64(rows, progress, COLUMN_REVISION),
					 .more = column_bool(rows, progress, COLUMN_MORE)};

	for (int row = 0; row < progress; row++)
		read_change(rows, row, &batch.changes[row]);
	primary_note_revision(batch.through);
	return batch;
}

/* If it fails, the call returns when its time is up. */
void
changes_wake(Role *role, const Job *call)
{
	Packer *arguments = request_begin();

	argument_int64(arguments, call->session);
	pool_submit(&role->pool, &wake, arguments, NULL, NULL);
}

Job *
changes_request_oldest(Role *role, int64_t revision, JobDone done, void *owner)
{
	Packer *arguments = request_begin();

	argument_int64(arguments, revision);
	return job_be_patient(pool_submit(&role->pool, &oldest, arguments, done, owner));
}
