/*
 * faults.c
 *	  Runs a primary and a standby, and injects failures into them.
 *
 * The kinds of fault take turns, so that even a short run meets each. The seed
 * chooses their points, victims and timing, and the settings of each server start.
 */
#include "faults.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "gateways.h"
#include "hardships.h"
#include "traffic.h"

/* A point that nobody reaches in this time is given up, and is not counted. */
#define POINT_TIMEOUT (1500 * MILLISECOND)
#define MAX_MISSES 20
#define POLL_INTERVAL (2 * MILLISECOND)

/* Polls for a condition, and gives up on the whole run if it never comes. */
#define AWAIT(condition, what)                                                           \
	for (int64_t deadline = now() + PATIENCE; !(condition);)                             \
	keep_waiting(deadline, what)

enum Victim
{
	BACKEND = 1,
	WORKER = 2
};

typedef struct Point
{
	const char *name;
	const char *role; /* of the processes that reach it, if only one may be hit */
	enum Victim victim;
	bool committed; /* too late for an error */
} Point;

typedef struct Fault
{
	const char *name;
	bool (*inject)(const Point *point);				 /* says whether it struck */
	bool (*hardship)(Node *primary, Random *chance); /* in place of "inject" */
	int victims;									 /* which points it takes, if any */
	bool left_out;
	int64_t count;
} Fault;

static const Point points[] = {
	{"commit-resolved", "writer", BACKEND, false},
	{"commit-guarded", "tenant", BACKEND, false},
	{"commit-numbered", "writer", BACKEND, false},
	{"commit-numbered", "tenant", BACKEND, false},
	{"commit-numbered", "batcher", BACKEND, false},
	{"commit-numbered", "gateway", BACKEND, false},
	{"commit-visible", "gateway", BACKEND, true},
	{"commit-visible", "writer", BACKEND, true},
	{"commit-visible", "tenant", BACKEND, true},
	{"commit-visible", "batcher", BACKEND, true},
	{"commit-published", "batcher", BACKEND, true},
	{"commit-published", "writer", BACKEND, true},
	{"revoke-claimed", NULL, BACKEND, false},
	{"watch-sleep", NULL, BACKEND, false},
	{"lock-sleep", NULL, BACKEND, false},
	{"expiry-claimed", NULL, WORKER, false},
	{"reaper-attempt", "etcdwatch reaper", WORKER, false},
	{"reclaim-batch", NULL, WORKER, false},
	{"commit-resolved", NULL, WORKER, false},
	{"commit-numbered", NULL, WORKER, false},
	{"commit-visible", NULL, WORKER, true},
	{"commit-published", NULL, WORKER, true},
	{"commit-numbered", "etcdwatch reaper", WORKER, false},
	{"commit-visible", "etcdwatch reaper", WORKER, true},
};

/*
 * Retention is off, as a jump of the clock would compact what the auditor has not read.
 */
static const char settings[] = "etcdwatch.retention = 0\n"
							   "shared_buffers = 32MB\n"
							   "wal_keep_size = 512MB\n"
							   "wal_retrieve_retry_interval = 50ms\n"
							   "hot_standby_feedback = on\n"
							   "max_standby_streaming_delay = 1s\n"
							   "deadlock_timeout = 200ms\n"
							   "autovacuum_naptime = 1s\n";

static int64_t began;
static Random chance;
static Node *primary;
static Node *standby;

static void
keep_waiting(int64_t deadline, const char *what)
{
	if (now() > deadline)
		die("gave up waiting for %s", what);
	gateways_inspect();
	pause_for(POLL_INTERVAL);
}

static void
let_traffic_flow(int64_t at_most)
{
	pause_for(random_between(&chance, 0, at_most));
}

static void
start_with_any_settings(Node *node)
{
	bool async = one_in(&chance, 2);

	node_start(node, async, !one_in(&chance, 3));
}

static void
await_audit(void)
{
	int64_t since = now();

	AWAIT(stage_scene().audited_at > since, "the auditor");
	node_query(primary, "SELECT 1");
}

static void
open_stage(void)
{
	stage_open(primary->port, primary->async,
			   node_query(primary, "SELECT etcdwatch.revision()"));
}

/* The model needs the auditor to have caught up once in every era. */
static void
begin_era(void)
{
	open_stage();
	await_audit();
}

static void
add_standby(void)
{
	standby = node_clone(primary);
	start_with_any_settings(standby);
	stage_set_standby(standby->port);
}

void
faults_start_servers(int64_t seed, int64_t gateways)
{
	began = now();
	chance = random_stream(seed, 0);
	hardships_prepare_clock();
	primary = node_create(settings);
	start_with_any_settings(primary);
	node_query(primary, "%s", traffic_schema);
	node_query(primary, "SELECT etcdwatch.revision()");
	add_standby();
	gateways_start(gateways);
	open_stage();
}

/* A process of the role, or the worker if that is NULL; 0 if there is none now. */
static int64_t
pick_process(const char *role)
{
	return node_query(primary,
					  "SELECT pid FROM pg_stat_activity "
					  "WHERE '%s' IN (application_name, backend_type) "
					  "ORDER BY hashint4(pid # %" PRId64 ") LIMIT 1",
					  role ? role : "etcdwatch worker",
					  random_between(&chance, 0, 65535));
}

/* The point fires once. This may already meet the crash that it causes. */
static void
attach(const Point *point, const char *action)
{
	int64_t pid = point->role || point->victim == WORKER ? pick_process(point->role) : 0;
	char sql[256];

	snprintf(sql, sizeof(sql),
			 "SELECT inject.attach('%s', '%s', nullif(%" PRId64 ", 0), 1)", point->name,
			 action, pid);

	/* Nothing shows which of a gateway's connections writes. */
	if (pid != 0 && point->role && strcmp(point->role, "gateway") == 0)
		snprintf(sql, sizeof(sql),
				 "SELECT inject.attach('%s', '%s', pid, 1) FROM pg_stat_activity "
				 "WHERE application_name = 'gateway'",
				 point->name, action);
	if (!node_try(primary, sql) && strncmp(action, "kill", 4) != 0)
		die("%s: %s", sql, PQerrorMessage(primary->admin));
}

static void
detach(const Point *point)
{
	node_query(primary, "SELECT inject.detach('%s')", point->name);
}

/* Has the point raise an error or kill, and says whether it did. */
static bool
trigger(const Point *point, const char *action)
{
	int64_t deadline = now() + POINT_TIMEOUT;
	int64_t before;

	node_read_log(primary);
	before = primary->injections;
	attach(point, action);
	while (primary->injections == before && now() < deadline)
	{
		pause_for(POLL_INTERVAL);
		node_read_log(primary);
	}
	return primary->injections > before;
}

/* Holds a process at the point until it is detached. Gives its pid, or 0. */
static int64_t
stall(const Point *point)
{
	int64_t deadline = now() + POINT_TIMEOUT;
	int64_t pid = 0;

	attach(point, "wait");
	while (pid == 0 && now() < deadline)
	{
		pause_for(POLL_INTERVAL);
		pid = node_query(primary, "SELECT inject.waiting('%s')", point->name);
	}
	let_traffic_flow(60 * MILLISECOND);
	return pid;
}

static void
restart_primary(int signal)
{
	node_stop(primary, signal);
	stage_end_era(signal == SIGINT ? ENDING_RESTART : ENDING_CRASH);
	start_with_any_settings(primary);
	begin_era();
}

static bool
kill_postmaster(const Point *point)
{
	bool struck;

	stage_close();
	struck = trigger(point, "kill-postmaster");
	restart_primary(SIGKILL);
	return struck;
}

/* The postmaster recovers by itself. If the point was missed, the era ends anyway. */
static bool
kill_child(const Point *point)
{
	stage_close();
	if (!trigger(point, "kill"))
	{
		restart_primary(SIGKILL);
		return false;
	}
	AWAIT(!node_try(primary, "SELECT 1"), "the crash");
	stage_end_era(ENDING_CRASH);
	node_reconnect(primary);
	begin_era();
	return true;
}

/*
 * Later revisions commit past the stalled one, so the crash may leave a hole. The
 * stalled process is killed first, or it would notice and try to roll back.
 */
static bool
stall_and_crash(const Point *point)
{
	int64_t pid = stall(point);

	if (pid == 0)
	{
		detach(point);
		return false;
	}
	stage_close();
	kill((pid_t) pid, SIGKILL);
	restart_primary(SIGKILL);
	return true;
}

static bool
restart_cleanly(const Point *point)
{
	(void) point;
	stage_close();
	restart_primary(SIGINT);
	return true;
}

static bool
stall_and_signal(const Point *point, const char *function)
{
	int64_t pid = stall(point);

	if (pid != 0)
		node_query(primary, "SELECT %s(%" PRId64 ")", function, pid);
	detach(point);
	return pid != 0;
}

static bool
cancel_at_point(const Point *point)
{
	return stall_and_signal(point, "pg_cancel_backend");
}

static bool
terminate_at_point(const Point *point)
{
	return stall_and_signal(point, "pg_terminate_backend");
}

static bool
fail_at_point(const Point *point)
{
	bool struck = trigger(point, "error");

	detach(point);
	return struck;
}

static bool
cancel_everyone(const Point *point)
{
	int64_t cancelled = 0;

	(void) point;
	for (int round = 0; round < 30; round++)
	{
		for (Node **node = (Node *[]){primary, standby, NULL}; *node; node++)
			cancelled +=
				node_query(*node, "SELECT count(pg_cancel_backend(pid)) "
								  "FROM pg_stat_activity WHERE state = 'active' AND "
								  "application_name !~ '^(admin|audit|compact|wal)' AND "
								  "backend_type = 'client backend'");
		let_traffic_flow(5 * MILLISECOND);
	}
	return cancelled > 0;
}

/* Sometimes the new primary then crashes as it writes its first epoch. */
static void
promote_standby(void)
{
	bool crashes = one_in(&chance, 4);

	primary = standby;
	standby = NULL;
	if (crashes)
		attach(&(Point){.name = "epoch-written"}, "kill");
	node_try(primary, "SELECT pg_promote(wait => false)");
	AWAIT(!node_try(primary, "SELECT 1") ||
			  node_try(primary, "SELECT 1 / (NOT pg_is_in_recovery())::int"),
		  "the promotion");
	if (crashes)
	{
		AWAIT(!node_try(primary, "SELECT etcdwatch.revision()"), "the crash");
		node_reconnect(primary);
	}
}

/* The standby is cut off while a commit is stalled, and the primary runs on a little. */
static bool
fail_over(const Point *point)
{
	Node *old_primary = primary;

	AWAIT(node_query(standby, "SELECT count(*) FROM pg_stat_wal_receiver "
							  "WHERE status = 'streaming'") > 0,
		  "the standby to stream");
	stall(point);
	node_query(standby, "ALTER SYSTEM SET primary_conninfo = ''");
	node_query(standby, "SELECT pg_reload_conf()");
	let_traffic_flow(30 * MILLISECOND);
	detach(point);
	let_traffic_flow(200 * MILLISECOND);

	stage_close();
	node_stop(old_primary, SIGKILL);
	stage_end_era(ENDING_FAILOVER);
	promote_standby();
	begin_era();
	node_remove(old_primary);
	add_standby();
	return true;
}

static Fault faults[] = {
	{"kill -9 of a backend", .inject = kill_child, .victims = BACKEND},
	{"cancel at a point", .inject = cancel_at_point, .victims = BACKEND},
	{"failover", .inject = fail_over, .victims = BACKEND},
	{"error at a point", .inject = fail_at_point, .victims = BACKEND | WORKER},
	{"kill -9 of the worker", .inject = kill_child, .victims = WORKER},
	{"cancels everywhere", .inject = cancel_everyone},
	{"kill -9 of the postmaster", .inject = kill_postmaster, .victims = BACKEND | WORKER},
	{"termination at a point", .inject = terminate_at_point, .victims = BACKEND | WORKER},
	{"stall, then crash", .inject = stall_and_crash, .victims = BACKEND | WORKER},
	{"clean restart", .inject = restart_cleanly},
	{"kill -9 of a gateway", .hardship = gateway_kill},
	{"restart of a gateway", .hardship = gateway_restart},
	{"reloads", .hardship = hardship_reloads},
	{"jump of the clock", .hardship = hardship_clock_jump},
	{"no memory", .hardship = hardship_no_memory},
	{"pg_repack", .hardship = hardship_repack},
	{"full disk", .hardship = hardship_no_disk},
	{"full shared segments", .hardship = hardship_no_shared_memory},
};

/* Leaves out the kinds whose names hold none of the words, which commas separate. */
void
faults_choose(const char *words)
{
	char *copy = strdup(words);

	for (size_t i = 0; i < lengthof(faults); i++)
		faults[i].left_out = true;
	for (char *rest = copy, *word; (word = strsep(&rest, ",")) != NULL;)
	{
		bool known = false;

		for (Fault *fault = faults; fault < faults + lengthof(faults); fault++)
		{
			if (strstr(fault->name, word))
			{
				fault->left_out = false;
				known = true;
			}
		}
		if (!known)
			die("no fault has \"%s\" in its name", word);
	}
	free(copy);
}

static Fault *
next_fault(void)
{
	static size_t turn;

	while (faults[turn % lengthof(faults)].left_out)
		turn++;
	return &faults[turn++ % lengthof(faults)];
}

static const Point *
pick_point(const Fault *fault)
{
	while (fault->victims != 0)
	{
		const Point *point = &points[random_between(&chance, 0, lengthof(points) - 1)];

		if ((point->victim & fault->victims) &&
			!(point->committed && fault->inject == fail_at_point))
			return point;
	}
	return NULL;
}

/* Says whether the fault struck. */
bool
faults_inject_next(void)
{
	static int misses;
	Fault *fault = next_fault();
	const Point *point = pick_point(fault);
	int64_t era = stage_scene().era;
	bool struck =
		fault->inject ? fault->inject(point) : fault->hardship(primary, &chance);

	fault->count += struck;
	printf("%4" PRId64 " s, era %" PRId64 ": %s", (now() - began) / SECOND, era,
		   fault->name);
	if (point)
		printf(" (%s at %s)",
			   point->role				 ? point->role
			   : point->victim == WORKER ? "worker"
										 : "backend",
			   point->name);
	printf("%s\n", struck ? "" : ", not reached");
	node_read_log(primary);
	node_read_log(standby);
	misses = struck ? 0 : misses + 1;
	if (misses == MAX_MISSES)
		die("the chosen faults do not strike");
	return struck;
}

/* The query notices a crash that was not ours. Some stretches have jitter in commits. */
void
faults_await_operations(int64_t count)
{
	const Point *point = &points[random_between(&chance, 0, lengthof(points) - 1)];
	int64_t target = stage_scene().operations + count;
	int64_t since = now();

	await_audit();
	AWAIT(stage_scene().patrolled_at > since, "the sentinel");
	for (int64_t number = 1; number <= gateways_count(); number++)
		AWAIT(stage_scene().served_at[number] > since, "a gateway to serve");
	if (one_in(&chance, 3))
		node_query(primary, "SELECT inject.attach('%s', 'delay', times => 200)",
				   point->name);
	for (int64_t done; (done = stage_scene().operations) < target;)
	{
		AWAIT(stage_scene().operations > done, "any operation to end");
		pause_for(10 * MILLISECOND);
		node_query(primary, "SELECT 1");
	}
	detach(point);
}

/* Once nobody writes: lets all leases run out, and the auditor see the last of it. */
void
faults_settle(void)
{
	AWAIT(node_query(primary, "SELECT count(*) FROM etcdwatch.leases") == 0,
		  "the leases to expire");
	await_audit();
	if (node_query(primary, "SELECT count(*) FROM etcdwatch.verify()") != 0)
		die("verify() finds that the tables differ from their keys");
}

void
faults_stop_servers(void)
{
	gateways_stop();
	for (Node **node = (Node *[]){standby, primary, NULL}; *node; node++)
	{
		node_stop(*node, SIGINT);
		node_remove(*node);
	}
}

void
faults_report(void)
{
	for (size_t i = 0; i < lengthof(faults); i++)
		printf("%10" PRId64 "   %s\n", faults[i].count, faults[i].name);
}
