/*
 * login.c
 *	  Has the server check a password, by opening a session with it.
 */
#include <stdlib.h>
#include <string.h>

#include "clock.h"
#include "database/primary.h"
#include "database/role.h"
#include "log.h"

#define MAX_OPEN_LOGINS 3
#define MAX_WAITING_LOGINS 4096
#define LOGIN_TIMEOUT_MS 7000

struct Login
{
	TAILQ_ENTRY(Login) link;
	Identity identity;
	Backend backend;
	LoginDone done;
	void *owner;
	int64_t expires_at;
};

/* In order of arrival.  Only the first few have a connection. */
static TAILQ_HEAD(, Login) logins = TAILQ_HEAD_INITIALIZER(logins);
static size_t login_count;

static void
open_next(void)
{
	Login *login = TAILQ_FIRST(&logins);

	for (int i = 0; i < MAX_OPEN_LOGINS && login != NULL; i++)
	{
		if (login->backend.state == BACKEND_CLOSED && database_figures.problem == NULL)
			backend_open(&login->backend, &login->identity);
		login = TAILQ_NEXT(login, link);
	}
}

void
login_abandon(Login *login)
{
	if (login == NULL)
		return;
	TAILQ_REMOVE(&logins, login, link);
	login_count--;
	backend_close(&login->backend);
	identity_free(&login->identity);
	free(login);
	open_next();
}

static void
finish(Login *login, Failure failure, Role *role)
{
	LoginDone done = login->done;
	void *owner = login->owner;

	login_abandon(login);
	done(owner, failure, role);
}

static void
on_opened(void *owner)
{
	Login *login = owner;
	Role *role = role_logged_in(&login->identity, login->backend.role_oid);

	finish(login, FAILURE_NONE, role);
	role_release(role);
}

static void
on_lost(void *owner, const char *reason, bool is_refusal)
{
	log_warning("a login failed: %s", reason);
	finish(owner, is_refusal ? FAILURE_CREDENTIALS : FAILURE_TIMED_OUT, NULL);
}

Login *
login_begin(const char *name, const char *password, LoginDone done, void *owner)
{
	static const BackendHooks hooks = {.opened = on_opened, .lost = on_lost};
	Login *login;

	if (login_count >= MAX_WAITING_LOGINS)
		return NULL;
	login = allocated(malloc(sizeof(Login)));
	*login = (Login){.identity = {allocated(strdup(name)), allocated(strdup(password))},
					 .backend = {.hooks = &hooks, .owner = login},
					 .done = done,
					 .owner = owner,
					 .expires_at = now_ms() + LOGIN_TIMEOUT_MS};
	TAILQ_INSERT_TAIL(&logins, login, link);
	login_count++;
	open_next();
	return login;
}

void
logins_tick(int64_t now)
{
	while (!TAILQ_EMPTY(&logins) && now >= TAILQ_FIRST(&logins)->expires_at)
		finish(TAILQ_FIRST(&logins), FAILURE_TIMED_OUT, NULL);
	open_next();
}
