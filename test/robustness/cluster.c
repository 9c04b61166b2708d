/*
 * cluster.c
 *	  Throw-away PostgreSQL servers, as children of this process.
 */
#define _GNU_SOURCE

#include "cluster.h"

#include <errno.h>
#include <ftw.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define POLL_INTERVAL (10 * MILLISECOND)

/* Faults kill processes, never the kernel, so fsync would only cost time. */
static const char common_settings[] =
	"shared_preload_libraries = 'etcdwatch, etcdwatch_inject'\n"
	"listen_addresses = ''\n"
	"fsync = off\n"
	"log_line_prefix = '%m [%p] %b %a '\n"
	"log_min_error_statement = panic\n"
	"dynamic_shared_memory_type = mmap\n";

static char folder[PATH_SIZE / 2];
static char evidence[64];
static Node nodes[2];
static int last_number;

char *
node_folder(char *buffer, const Node *node)
{
	snprintf(buffer, PATH_SIZE, "%s/data%d", folder, node->number);
	return buffer;
}

static char *
log_path(char *buffer, const Node *node)
{
	snprintf(buffer, PATH_SIZE, "%s/server%d.log", evidence, node->number);
	return buffer;
}

static int
remove_entry(const char *path, const struct stat *status, int type, struct FTW *position)
{
	(void) status, (void) type, (void) position;
	return remove(path);
}

/* Tries again, as the orphans of a killed postmaster may still be writing. */
static void
remove_folder(const char *path)
{
	for (int attempt = 0; attempt < 500; attempt++)
	{
		if (nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS) == 0)
			return;
		pause_for(POLL_INTERVAL);
	}
	fprintf(stderr, "robustness: could not remove \"%s\": %s\n", path, strerror(errno));
}

static void
destroy_cluster(void)
{
	for (size_t i = 0; i < lengthof(nodes); i++)
		child_stop(&nodes[i].postmaster, SIGQUIT);
	remove_folder(folder);
}

static void
create_unique_folder(char *template)
{
	if (mkdtemp(template) == NULL)
		die("could not create \"%s\": %s", template, strerror(errno));
}

void
cluster_create(int64_t seed)
{
	const char *parent = getenv("TMPDIR");

	if (geteuid() == 0)
		die("PostgreSQL does not run as root; use scripts/with-postgres");
	snprintf(folder, sizeof(folder), "%s/robustness.XXXXXX", parent ? parent : "/tmp");
	if (folder[0] != '/' || strpbrk(folder, "'\\\",") != NULL)
		die("TMPDIR must be an absolute path without quotes, commas or backslashes");
	create_unique_folder(folder);
	atexit(destroy_cluster);
	snprintf(evidence, sizeof(evidence), "robustness-%" PRId64 ".XXXXXX", seed);
	create_unique_folder(evidence);

	/* These would override the socket, and lead to somebody else's server. */
	unsetenv("PGHOSTADDR");
	unsetenv("PGSERVICE");
	unsetenv("PGOPTIONS");
	setenv("PGHOST", folder, 1);
	setenv("PGUSER", "postgres", 1);
	setenv("PGDATABASE", "postgres", 1);
}

const char *
cluster_folder(void)
{
	return folder;
}

const char *
cluster_evidence(void)
{
	return evidence;
}

void
cluster_discard_evidence(void)
{
	remove_folder(evidence);
}

/* Runs a program that must succeed. */
void
node_run(const Node *node, const char *const arguments[])
{
	char path[PATH_SIZE];
	pid_t child = child_start(log_path(path, node), arguments);

	if (child_stop(&child, 0) != 0)
		die("%s failed or is not on PATH; see %s", arguments[0], log_path(path, node));
}

static Node *
new_node(void)
{
	Node *node = &nodes[nodes[0].number == 0 ? 0 : 1];
	char path[PATH_SIZE];

	*node = (Node){.port = (int) (node - nodes) + 1, .number = ++last_number};
	node->log = fopen(log_path(path, node), "w+e");
	if (node->log == NULL)
		die("could not create \"%s\": %s", path, strerror(errno));
	return node;
}

Node *
node_create(const char *settings)
{
	Node *node = new_node();
	char data[PATH_SIZE];
	char path[2 * PATH_SIZE];
	FILE *file;

	node_folder(data, node);
	node_run(node, (const char *[]){"initdb", "--no-sync", "--no-locale",
									"--encoding=UTF8", "--wal-segsize=1", "--auth=trust",
									"--username=postgres", data, NULL});

	snprintf(path, sizeof(path), "%s/postgresql.conf", data);
	file = fopen(path, "a");
	if (file == NULL ||
		fprintf(file, "unix_socket_directories = '\"%s\"'\n%s%s", folder, common_settings,
				settings) < 0 ||
		fclose(file) != 0)
		die("could not write \"%s\": %s", path, strerror(errno));
	return node;
}

/* A standby of the primary, not yet started. */
Node *
node_clone(const Node *primary)
{
	Node *node = new_node();
	char data[PATH_SIZE];
	char port[16];

	snprintf(port, sizeof(port), "%d", primary->port);
	node_run(node,
			 (const char *[]){"pg_basebackup", "--no-sync", "--no-manifest",
							  "--checkpoint=fast", "--write-recovery-conf", "--port",
							  port, "--pgdata", node_folder(data, node), NULL});
	return node;
}

static void
ignore_notice(void *argument, const char *message)
{
	(void) argument, (void) message;
}

/* NULL if the server takes no connection now. */
PGconn *
node_connect(int port, const char *application)
{
	char conninfo[256];
	PGconn *conn;

	snprintf(conninfo, sizeof(conninfo),
			 "port=%d application_name=%s options='-c statement_timeout=%" PRId64 "'",
			 port, application, PATIENCE / MILLISECOND);
	conn = PQconnectdb(conninfo);
	if (PQstatus(conn) != CONNECTION_OK)
	{
		PQfinish(conn);
		return NULL;
	}
	PQsetNoticeProcessor(conn, ignore_notice, NULL);
	return conn;
}

/* Waits until the server takes connections, or its postmaster has exited. */
static bool
await_admin(Node *node, int64_t deadline)
{
	char path[PATH_SIZE];

	PQfinish(node->admin);
	while ((node->admin = node_connect(node->port, "admin")) == NULL &&
		   !child_has_exited(&node->postmaster, NULL))
	{
		if (now() > deadline)
			break;
		pause_for(POLL_INTERVAL);
	}
	if (node->admin == NULL && now() > deadline)
		die("the server does not come up; see %s", log_path(path, node));
	return node->admin != NULL;
}

/* Tries again for as long as the orphans of a killed postmaster are in the way. */
void
node_start(Node *node, bool async, bool small_caches)
{
	int64_t deadline = now() + PATIENCE;
	char data[PATH_SIZE];
	char log[PATH_SIZE];
	char port[32];

	snprintf(port, sizeof(port), "--port=%d", node->port);
	node->async = async;
	do
	{
		node->postmaster = child_start(
			log_path(log, node),
			(const char *[]){
				"postgres", "-D", node_folder(data, node), port,
				async ? "--synchronous_commit=off" : "--synchronous_commit=on",
				small_caches ? "--etcdwatch.log_size=64kB" : "--etcdwatch.log_size=16MB",
				small_caches ? "--etcdwatch.key_cache_size=4kB"
							 : "--etcdwatch.key_cache_size=16MB",
				NULL});
	} while (!await_admin(node, deadline));
}

/* Waits for a postmaster to recover from the death of a child. */
void
node_reconnect(Node *node)
{
	if (!await_admin(node, now() + PATIENCE))
		die("the postmaster exited instead of recovering");
}

void
node_stop(Node *node, int signal)
{
	int64_t deadline = now() + PATIENCE;

	child_stop(&node->postmaster, signal);
	if (now() > deadline)
		die("the server does not shut down");
	node_read_log(node);
}

/* Removes a stopped node's data. Its log stays. */
void
node_remove(Node *node)
{
	char path[PATH_SIZE];

	remove_folder(node_folder(path, node));
	PQfinish(node->admin);
	fclose(node->log);
	*node = (Node){0};
}

static bool
reports_damage(const char *line)
{
	static const char *const signs[] = {"PANIC:",			"TRAP:", "runtime error:",
										"AddressSanitizer", " leak", "was not closed"};

	for (size_t i = 0; i < lengthof(signs); i++)
	{
		if (strstr(line, signs[i]))
			return true;
	}
	return strstr(line, "terminated by signal") && !strstr(line, "signal 9:");
}

bool
reports_shortage(const char *message)
{
	return strstr(message, "out of memory") || strstr(message, "File too large") ||
		   strstr(message, "shared memory segment");
}

/*
 * Counts injections and shortages, and gives up on a server that broke without our
 * help.
 */
void
node_read_log(Node *node)
{
	char line[1024];

	clearerr(node->log);
	while (fgets(line, sizeof(line), node->log))
	{
		if (reports_damage(line))
			die("server %d logged: %s", node->number, line);
		if (strstr(line, ":  injected "))
			node->injections++;
		if (reports_shortage(line))
			node->shortages++;
	}
}

static bool
succeeded(const PGresult *result)
{
	return PQresultStatus(result) == PGRES_TUPLES_OK ||
		   PQresultStatus(result) == PGRES_COMMAND_OK;
}

/* Runs a statement that a crash may interrupt. */
bool
node_try(Node *node, const char *sql)
{
	PGresult *result = PQexec(node->admin, sql);
	bool ok = succeeded(result);

	PQclear(result);
	return ok;
}

/* Runs a statement that must succeed, and gives its first value, or 0. */
int64_t
node_query(Node *node, const char *format, ...)
{
	char sql[2048];
	va_list arguments;
	PGresult *result;
	int64_t value;

	va_start(arguments, format);
	vsnprintf(sql, sizeof(sql), format, arguments);
	va_end(arguments);

	result = PQexec(node->admin, sql);
	if (!succeeded(result))
	{
		node_read_log(node);
		die("%s: %s", sql, PQerrorMessage(node->admin));
	}
	value = PQntuples(result) > 0 ? strtoll(PQgetvalue(result, 0, 0), NULL, 10) : 0;
	PQclear(result);
	return value;
}
