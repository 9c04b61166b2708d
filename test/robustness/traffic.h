/*
 * traffic.h
 *	  The clients. Each runs on a thread of its own until the stage is finished.
 */
#ifndef ROBUSTNESS_TRAFFIC_H
#define ROBUSTNESS_TRAFFIC_H

#include "session.h"

/* Locks are few, so that they are fought over. */
#define LOCK_COUNT 2

extern const char traffic_schema[];

extern void traffic_start(int64_t seed);
extern void traffic_stop_writing(void);
extern void traffic_stop(void);

/* Each of these does one round of its role's work. */
extern void writer_round(Session *session);
extern void reader_round(Session *session);
extern void watcher_round(Session *session);
extern void auditor_round(Session *session);
extern void compactor_round(Session *session);
extern void tenant_round(Session *session);
extern void batcher_round(Session *session);
extern void visitor_round(Session *session);
extern void follower_round(Session *session);
extern void sentinel_round(Session *session);

/* Steps that several roles take. */
extern int64_t random_key(Session *session, Group group);
extern void maybe_change_server(Session *session, int64_t odds);
extern int64_t receipt_key(const Session *session);
extern Op grant_lease(Session *session, int64_t ttl);
extern bool finish_get(Session *session, Op *op);
extern bool wants_bytes(Session *session, int64_t first_key);
extern void send_batch(Session *session, Op *ops, int64_t count);
extern void fetch_in_batch(Session *session);
extern int64_t read_key(Session *session, int64_t key);
extern bool read_revision(Session *session, Cursor *cursor);
extern void write_put(Session *session, Op *op, int64_t key, int64_t lease);
extern void write_receipt(Session *session, Op *op);
extern Op write_begin(Session *session);
extern bool write_commit(Session *session, Op *op);

#endif
