/* The workloads. Each checks what the store answers, and reports its figures. */
#ifndef WORKLOADS_H
#define WORKLOADS_H

#include "client.h"

/* read.c */
extern void run_revision(void);
extern void run_get(void);
extern void run_page(void);
extern void run_scan(void);
extern void scan_prefix(Client *client, int64_t page_size);

/* write.c */
extern void run_fill(void);
extern void run_clear(void);
extern void run_put(void);
extern void run_cas(void);
extern void run_update(void);
extern void run_compact(void);
extern void run_sql(void);

/* watch.c */
extern void run_catchup(void);
extern void run_deliver(void);
extern void run_fanout(void);
extern Client *watch_from_now(int64_t count, RowCallback on_event);
extern void watch_other_prefixes(void);

/* lease.c */
extern void run_grant(void);
extern void run_renew(void);
extern void run_lateness(void);
extern void run_expire(void);
extern void run_lock(void);

#endif
