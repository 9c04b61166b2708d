/*
 * requests.c
 *	  The statements behind the services' requests.  database.h lists their columns.
 */
#include "database/role.h"
#include "database/watcher.h"

#define CALL_BATCH "CALL etcdwatch.batch_bytes($1::bytea)"
#define READ_BATCH "SELECT etcdwatch.read_batch_bytes($1::bytea)"

/* A read can be answered with a thousand times its size, so fewer share a statement. */
static const Statement batches[] = {
	[REQUEST_GET] = {READ_BATCH, LANE_GETS, SHARING_PACKED, 256, .is_repeatable = true},
	[REQUEST_SCAN] = {READ_BATCH, LANE_SCANS, SHARING_PACKED, 8, .is_repeatable = true},
	[REQUEST_WRITE] = {CALL_BATCH, LANE_WRITES, SHARING_PACKED, PACKED_MAX_REQUESTS,
					   .is_repeatable = false},
};

static const Statement compact = {
	.sql = "SELECT $1::int8 <= coalesce(nullif(etcdwatch.compacted_revision(), 0), -1),"
		   " etcdwatch.revision(), etcdwatch.compact(greatest($1::int8, 0))",
	.lane = LANE_REVOKES,
};

static const Statement grant = {
	.sql = "SELECT etcdwatch.lease_grant(make_interval(secs => ttl), nullif(id, 0)),"
		   " (SELECT etcdwatch.revision()) "
		   "FROM unnest($1::int8[], $2::int8[]) AS u (ttl, id)",
	.lane = LANE_GRANTS,
	.sharing = SHARING_ARRAYS,
	.max_jobs = 256,
};

/* The session's last revision has moved only if the lease had keys. */
static const Statement revoke = {
	.sql = "SELECT etcdwatch.last_commit_revision(), etcdwatch.lease_revoke($1::int8)",
	.sequel = "SELECT coalesce(nullif(etcdwatch.last_commit_revision(), $1::int8),"
			  " etcdwatch.revision())",
	.lane = LANE_REVOKES,
};

/* lease_renew alone tells the ttl, but one dead lease would fail the whole statement. */
#define RENEW                                                                            \
	"SELECT CASE WHEN id IN (SELECT etcdwatch.lease_renew_many($1::int8[])) THEN 0"      \
	" ELSE ceil(date_part('epoch', etcdwatch.lease_renew(id)))::int8 END "               \
	"FROM unnest($1::int8[]) AS u (id)"

/* The sessions of the first lane are read-only, so they never flush or lock a row. */
static const Statement renewals[] = {
	[false] = {RENEW, LANE_RENEWALS, SHARING_ARRAYS, 1000, .is_repeatable = true},
	[true] = {RENEW, LANE_GRANTS, SHARING_ARRAYS, 256, .is_repeatable = true},
};

static const Statement lease = {
	.sql = "SELECT revision, ceil(date_part('epoch', ttl))::int8,"
		   " greatest(floor(date_part('epoch', remaining)), 1)::int8, key "
		   "FROM etcdwatch.revision() AS revision"
		   " LEFT JOIN etcdwatch.leases ON id = $1::int8 AND remaining > '0'"
		   " LEFT JOIN LATERAL (SELECT etcdwatch.lease_keys_bytes(id) AS key"
		   "  WHERE $2::bool AND id IS NOT NULL) AS keys ON true",
	.lane = LANE_SCANS,
	.is_repeatable = true,
};

static const Statement leases = {
	.sql = "SELECT revision, id FROM etcdwatch.revision() AS revision"
		   " LEFT JOIN etcdwatch.leases ON remaining > '0' ORDER BY remaining, id",
	.lane = LANE_SCANS,
	.is_repeatable = true,
};

static const Statement size = {
	.sql = "SELECT etcdwatch.revision(), sum(pg_total_relation_size(oid))::int8,"
		   " has_table_privilege('etcdwatch.status', 'SELECT') FROM pg_class"
		   " WHERE relnamespace = to_regnamespace('etcdwatch') AND relkind IN ('r', 'm')",
	.lane = LANE_SCANS,
	.is_repeatable = true,
};

static const Statement status = {
	.sql = "SELECT key, value::text FROM etcdwatch.status AS s, jsonb_each(to_jsonb(s))"
		   " WHERE jsonb_typeof(value) = 'number' AND key <> 'worker_pid'",
	.lane = LANE_SCANS,
	.is_repeatable = true,
};

static Packer arguments;

Packer *
request_begin(void)
{
	arguments_clear(&arguments);
	return &arguments;
}

static Job *
submit(Role *role, const Statement *statement, JobDone done, void *owner)
{
	return pool_submit(&role->pool, statement, &arguments, done, owner);
}

Job *
request_submit(Role *role, RequestKind kind, JobDone done, void *owner)
{
	return submit(role, &batches[kind], done, owner);
}

Job *
request_revision(Role *role, JobDone done, void *owner)
{
	pack_nothing(request_begin());
	return request_submit(role, REQUEST_GET, done, owner);
}

Job *
request_look(Role *role, const KeyRange *range, JobDone done, void *owner)
{
	PackedSpan span = {range->low, range->high.data ? range->high : (PackedBytes){"", 0}};

	ew_pack_get(request_begin(),
				&(PackedGet){.span = span, .flags = PACKED_NO_ROWS, .max_rows = 1});
	return request_submit(role, REQUEST_GET, done, owner);
}

Job *
request_compact(Role *role, int64_t revision, JobDone done, void *owner)
{
	argument_int64(request_begin(), revision);
	return submit(role, &compact, done, owner);
}

Job *
request_grant(Role *role, int64_t ttl, int64_t id, JobDone done, void *owner)
{
	argument_int64(request_begin(), ttl);
	argument_int64(&arguments, id);
	return submit(role, &grant, done, owner);
}

Job *
request_revoke(Role *role, int64_t id, JobDone done, void *owner)
{
	argument_int64(request_begin(), id);
	return submit(role, &revoke, done, owner);
}

Job *
request_renew(Role *role, int64_t id, bool durably, JobDone done, void *owner)
{
	argument_int64(request_begin(), id);
	return submit(role, &renewals[durably], done, owner);
}

Job *
request_lease(Role *role, int64_t id, bool with_keys, JobDone done, void *owner)
{
	argument_int64(request_begin(), id);
	argument_bool(&arguments, with_keys);
	return submit(role, &lease, done, owner);
}

Job *
request_leases(Role *role, JobDone done, void *owner)
{
	request_begin();
	return submit(role, &leases, done, owner);
}

Job *
request_size(Role *role, JobDone done, void *owner)
{
	request_begin();
	return submit(role, &size, done, owner);
}

Job *
request_status(Role *role, JobDone done, void *owner)
{
	request_begin();
	return submit(role, &status, done, owner);
}
