/*
 * primary.h
 *	  Finds the primary, and notices when it is gone.
 */
#ifndef GATEWAY_PRIMARY_H
#define GATEWAY_PRIMARY_H

#include "database/backend.h"

/* "changed" is called when database_figures.problem becomes NULL, or ceases to be. */
extern void primary_start(const etcdwatch_options *options, void (*changed)(void));
extern void primary_tick(int64_t now);
extern void primary_free(void);

/*
 * Returns false, and gives the primary up, if a new session has reached another server.
 */
extern bool primary_confirm(const Backend *backend);

#endif
