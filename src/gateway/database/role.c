/*
 * role.c
 *	  The roles that the gateway runs requests as.
 *
 * A user who gave a password gets sessions that log in with it, so the gateway's own
 * role needs no right to become that user.  A certificate's name gets sessions of the
 * gateway's that SET ROLE.  PostgreSQL judges either only as a session begins, so the
 * gateway asks again each second.
 */
#include <stdlib.h>
#include <string.h>

#include "clock.h"
#include "database/role.h"
#include "log.h"

#define CHECK_MS 1000
#define UNUSED_ROLE_MS 60000

static const Statement still_admitted = {
	.sql = "SELECT EXISTS (SELECT FROM pg_roles r WHERE r.oid = id::oid AND"
		   " CASE WHEN logs_in = 0 THEN pg_has_role(r.oid, 'MEMBER')"
		   " ELSE rolcanlogin AND coalesce(rolvaliduntil > now(), true) END) "
		   "FROM unnest($1::int8[], $2::int8[]) AS u (id, logs_in)",
	.lane = LANE_GETS,
	.sharing = SHARING_ARRAYS,
	.max_jobs = 1000,
	.is_repeatable = true,
};

RoleList roles = LIST_HEAD_INITIALIZER(roles);
static Role *own;

static char *
copy(const char *text)
{
	return text != NULL ? allocated(strdup(text)) : NULL;
}

void
identity_free(Identity *identity)
{
	if (identity->password != NULL)
		explicit_bzero(identity->password, strlen(identity->password));
	free(identity->password);
	free(identity->name);
}

static Role *
create_role(const char *name, const char *password)
{
	Role *role = allocated(calloc(1, sizeof(Role)));

	role->pool.identity = (Identity){copy(name), copy(password)};
	pool_init(&role->pool);
	LIST_INSERT_HEAD(&roles, role, link);
	return role;
}

static void
free_role(Role *role)
{
	job_abandon(role->check);
	LIST_REMOVE(role, link);
	pool_free(&role->pool);
	identity_free(&role->pool.identity);
	free(role);
}

static Role *
find_role(const char *name, bool has_password)
{
	Role *role;

	LIST_FOREACH(role, &roles, link)
	{
		const Identity *identity = &role->pool.identity;

		if (role != own && !role_has_ended(role) && strcmp(identity->name, name) == 0 &&
			(identity->password != NULL) == has_password)
			return role;
	}
	return NULL;
}

Role *
role_own(void)
{
	return own;
}

Role *
role_assume(const char *name)
{
	Role *role = find_role(name, false);

	return role_retain(role != NULL ? role : create_role(name, NULL));
}

Role *
role_logged_in(const Identity *identity, int64_t oid)
{
	Role *role = find_role(identity->name, true);

	if (role != NULL && role->pool.role_oid != oid)
		pool_end(&role->pool, "another role has taken its name");
	if (role == NULL || role_has_ended(role))
		role = create_role(identity->name, identity->password);

	/* The password may have changed, and new sessions need the one that works. */
	identity_free(&role->pool.identity);
	role->pool.identity = (Identity){copy(identity->name), copy(identity->password)};
	role->pool.role_oid = oid;
	return role_retain(role);
}

Role *
role_retain(Role *role)
{
	role->references++;
	return role;
}

void
role_release(Role *role)
{
	if (--role->references == 0)
		role->released_at = now_ms();
}

bool
role_has_ended(const Role *role)
{
	return role->pool.refusal != FAILURE_NONE;
}

static void
on_checked(void *owner, const Outcome *outcome)
{
	Role *role = owner;

	role->check = NULL;
	if (outcome->failure == FAILURE_NONE && !role_has_ended(role) &&
		!column_bool(outcome->rows, outcome->row, 0))
		pool_end(&role->pool, "it was dropped, or may no longer be used");
}

static void
check_role(Role *role)
{
	Packer *arguments = request_begin();

	argument_int64(arguments, role->pool.role_oid);
	argument_int64(arguments, role->pool.identity.password != NULL);
	role->check = pool_submit(&own->pool, &still_admitted, arguments, on_checked, role);
}

void
roles_tick(int64_t now)
{
	for (Role *role = LIST_FIRST(&roles), *next; role != NULL; role = next)
	{
		next = LIST_NEXT(role, link);
		pool_tick(&role->pool, now);
		if (role == own)
			continue;

		if (role->references == 0 && !pool_has_jobs(&role->pool) &&
			(role_has_ended(role) || now - role->released_at > UNUSED_ROLE_MS))
			free_role(role);
		else if (role->check == NULL && role->pool.role_oid != 0 &&
				 !role_has_ended(role) && now / CHECK_MS != role->checked_at / CHECK_MS)
		{
			role->checked_at = now;
			check_role(role);
		}
	}
}

void
roles_start(void)
{
	own = role_retain(create_role(NULL, NULL));
}

void
roles_free(void)
{
	while (!LIST_EMPTY(&roles))
		free_role(LIST_FIRST(&roles));
	own = NULL;
}
