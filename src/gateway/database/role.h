/*
 * role.h
 *	  The roles that the gateway runs requests as.
 */
#ifndef GATEWAY_ROLE_H
#define GATEWAY_ROLE_H

#include "database/lane.h"

struct Role
{
	LIST_ENTRY(Role) link;
	Pool pool;
	struct Feed *feed; /* while it has watchers */
	size_t references;
	int64_t released_at;
	Job *check;
	int64_t checked_at;
};

typedef LIST_HEAD(RoleList, Role) RoleList;

extern RoleList roles;

extern void roles_start(void);
extern void roles_tick(int64_t now);
extern void roles_free(void);

/* Returns a reference to the role whose password the server has just accepted. */
extern Role *role_logged_in(const Identity *identity, int64_t oid);

/* Wipes the password. */
extern void identity_free(Identity *identity);

/* login.c */

extern void logins_tick(int64_t now);

#endif
