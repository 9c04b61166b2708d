/*
 * cluster.h
 *	  Throw-away PostgreSQL servers, as children of this process.
 *
 * They listen only on Unix sockets in a private folder, which is removed at exit.
 * Their logs go to an evidence folder in the working directory, which is not.
 */
#ifndef ROBUSTNESS_CLUSTER_H
#define ROBUSTNESS_CLUSTER_H

#include <libpq-fe.h>
#include <stdio.h>

#include "child.h"

#define PATH_SIZE 1024
#define WAL_SEGMENT_BYTES (1 << 20)

typedef struct Node
{
	int port;			/* 1 or 2, which names its socket */
	int number;			/* names its folder and log; 0 for a free node */
	pid_t postmaster;	/* 0 unless it is our child still */
	PGconn *admin;		/* breaks whenever the server crashes */
	FILE *log;			/* read as far as "injections" has counted */
	int64_t injections; /* errors and kills that the log reports */
	int64_t shortages;	/* errors for want of memory or disk, likewise */
	bool async;			/* synchronous_commit is off */
} Node;

extern void cluster_create(int64_t seed);
extern const char *cluster_folder(void);
extern const char *cluster_evidence(void);
extern void cluster_discard_evidence(void);

extern Node *node_create(const char *settings);
extern Node *node_clone(const Node *primary);
extern char *node_folder(char *buffer, const Node *node);
extern void node_run(const Node *node, const char *const arguments[]);
extern void node_start(Node *node, bool async, bool small_caches);
extern void node_reconnect(Node *node);
extern void node_stop(Node *node, int signal);
extern void node_remove(Node *node);
extern void node_read_log(Node *node);
extern bool reports_shortage(const char *message);
extern PGconn *node_connect(int port, const char *application);
extern bool node_try(Node *node, const char *sql);
extern int64_t node_query(Node *node, const char *format, ...) PRINTF_LIKE(2, 3);

#endif
