/*
 * churn.c
 *	  Rewrites a fixed set of keys for a long time, and sees that nothing keeps growing.
 *
 * The size at which history levels off is the rate of writes times the retention, so
 * the writers keep to a rate.
 */
#include "churn.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "cluster.h"

#define WRITERS 2
#define KEYS_PER_TRANSACTION 20
#define SAMPLES 30
#define THIRD (SAMPLES / 3)
#define GET_ROUNDS 15
#define GETS_PER_ROUND 100

/* Steady growth would put the last third 1.5 to 2 times as high as the second. */
#define TOLERANCE 1.25

#define KEY_SQL(number) "'/churn/' || to_char(" number ", 'FM0000000')"

typedef struct Writer
{
	const ChurnOptions *options;
	int port;
	int64_t number;
	pthread_t thread;
} Writer;

typedef struct Measure
{
	const char *name;
	const char *unit;
	int64_t (*take)(Node *node, const ChurnOptions *options);
	int rank; /* which of a third's samples stands for it, from the smallest */
	int64_t samples[SAMPLES];
} Measure;

static atomic_int_fast64_t written;
static atomic_int_fast64_t allowed; /* keeps the writers from outrunning the samples */

/* The writers share out the keys by remainder, so they never wait for each other. */
static void
write_batch(PGconn *conn, const Writer *writer, Random *random)
{
	int64_t share = writer->options->keys / WRITERS;
	char sql[512];
	PGresult *result;

	snprintf(
		sql, sizeof(sql),
		"SELECT count(etcdwatch.put(" KEY_SQL(
			"(%" PRId64 " + n) %% %" PRId64
			" * %d + %" PRId64) ", "
								"repeat(md5(random()::text), 4))) FROM generate_series(1, %d) AS n",
		random_between(random, 0, share - 1), share, WRITERS, writer->number,
		KEYS_PER_TRANSACTION);
	result = PQexec(conn, sql);
	if (PQresultStatus(result) != PGRES_TUPLES_OK)
		die("a write failed: %s", PQerrorMessage(conn));
	PQclear(result);
	written += KEYS_PER_TRANSACTION;
}

/* A writer that has fallen behind does not hurry to make up for it. */
static void *
run_writer(void *argument)
{
	const Writer *writer = argument;
	int64_t interval = WRITERS * KEYS_PER_TRANSACTION * SECOND / writer->options->rate;
	Random random = random_stream(writer->options->seed, writer->number);
	PGconn *conn = node_connect(writer->port, "writer");

	if (conn == NULL)
		die("a writer could not connect");
	for (int64_t due = now(); written < writer->options->writes;)
	{
		if (written < allowed)
			write_batch(conn, writer, &random);
		due = larger(due + interval, now() - 100 * MILLISECOND);
		pause_for(due - now());
	}
	PQfinish(conn);
	return NULL;
}

static int64_t
measure_disk(Node *node, const ChurnOptions *options)
{
	(void) options;
	return node_query(node, "SELECT sum(pg_total_relation_size(oid))::bigint / 1024 "
							"FROM pg_class WHERE relkind IN ('r', 'm') "
							"AND relnamespace = 'etcdwatch'::regnamespace");
}

/* What is allocated of the main segment, and all dynamic segments. */
static int64_t
measure_shared_memory(Node *node, const ChurnOptions *options)
{
	(void) options;
	return node_query(
		node, "SELECT sum(size)::bigint / 1024 FROM ("
			  "SELECT allocated_size FROM pg_shmem_allocations "
			  "WHERE name IS NOT NULL OR off IS NULL "
			  "UNION ALL SELECT (pg_stat_file('pg_dynshmem/' || file, true)).size "
			  "FROM pg_ls_dir('pg_dynshmem') AS file) AS segments (size)");
}

/* The server times it, and the best round counts, to leave out other load. */
static int64_t
measure_get(Node *node, const ChurnOptions *options)
{
	int64_t best = NEVER;

	for (int round = 0; round < GET_ROUNDS; round++)
		best = smaller(
			best,
			node_query(
				node,
				"SELECT (extract(epoch FROM clock_timestamp() - statement_timestamp()) "
				"* 1e9 / %d)::bigint, count(value) FROM (SELECT " KEY_SQL(
					"floor(random() * %" PRId64
					")") " FROM generate_series(1, %d)) "
						 "AS keys (name), etcdwatch.get(name)",
				GETS_PER_ROUND, options->keys, GETS_PER_ROUND));
	return best;
}

/*
 * Sizes count at their peak. Times count at their best, as other load only adds to
 * them.
 */
static Measure measures[] = {
	{"disk use", "kB", measure_disk, THIRD - 1, {0}},
	{"shared memory", "kB", measure_shared_memory, THIRD - 1, {0}},
	{"get time", "ns", measure_get, 0, {0}},
};

static void
take_samples(Node *node, const ChurnOptions *options)
{
	int64_t start = now();

	for (int sample = 0; sample < SAMPLES; sample++)
	{
		int64_t due = options->writes * (sample + 1) / SAMPLES;

		allowed = due + options->writes / SAMPLES / 2 + 1;
		while (written < due)
			pause_for(5 * MILLISECOND);
		printf("%4" PRId64 " s %9" PRId64 " writes", (now() - start) / SECOND,
			   (int64_t) written);
		for (Measure *measure = measures; measure < measures + lengthof(measures);
			 measure++)
		{
			measure->samples[sample] = measure->take(node, options);
			printf("  %s %7" PRId64 " %s", measure->name, measure->samples[sample],
				   measure->unit);
		}
		printf("\n");
	}
}

static int
compare_samples(const void *a, const void *b)
{
	return compare_numbers(*(const int64_t *) a, *(const int64_t *) b);
}

static int64_t
level_of_third(Measure *measure, int third)
{
	int64_t *samples = &measure->samples[third * THIRD];

	sort(samples, THIRD, sizeof(int64_t), compare_samples);
	return samples[measure->rank];
}

static bool
levels_off(Measure *measure)
{
	int64_t second = level_of_third(measure, 1);
	int64_t last = level_of_third(measure, 2);
	bool level = (double) last <= TOLERANCE * (double) second;

	printf("%s %s: %" PRId64 " %s in the second third, %" PRId64 " %s in the last\n",
		   measure->name, level ? "levels off" : "KEEPS GROWING", second, measure->unit,
		   last, measure->unit);
	return level;
}

/* Says whether everything levelled off. */
bool
churn(const ChurnOptions *options)
{
	Writer writers[WRITERS];
	char settings[256];
	Node *node;
	bool level = true;

	if (options->keys < WRITERS * KEYS_PER_TRANSACTION || options->rate == 0)
		die("churn needs a rate, and at least %d keys", WRITERS * KEYS_PER_TRANSACTION);

	/* Autovacuum's default of a minute suits a retention of a day, not of seconds. */
	snprintf(settings, sizeof(settings),
			 "etcdwatch.retention = '%" PRId64 "s'\nautovacuum_naptime = 2s\n",
			 options->retention);
	node = node_create(settings);
	node_start(node, false, false);
	node_query(node, "CREATE EXTENSION etcdwatch");

	for (int i = 0; i < WRITERS; i++)
	{
		writers[i] = (Writer){.options = options, .port = node->port, .number = i};
		writers[i].thread = start_thread(run_writer, &writers[i]);
	}
	take_samples(node, options);
	for (int i = 0; i < WRITERS; i++)
		pthread_join(writers[i].thread, NULL);
	node_stop(node, SIGINT);
	node_remove(node);

	for (size_t i = 0; i < lengthof(measures); i++)
		level &= levels_off(&measures[i]);
	return level;
}
