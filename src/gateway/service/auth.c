/*
 * auth.c
 *	  Logins, their tokens, and the role that a call runs as.
 *
 * A token is a random number that this gateway alone knows.  Clients log in again when
 * they are told that theirs is invalid, as after a restart or at another gateway.
 */
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/random.h>
#include <uthash.h>

#include "clock.h"
#include "service/call.h"

#define TOKEN_BYTES 16
#define MAX_TOKENS 100000
#define MAX_CREDENTIAL_BYTES 1024
#define BEARER "Bearer "

#define LOGIN_FAILED                                                                     \
	ETCD_ERROR(GRPC_INVALID_ARGUMENT,                                                    \
			   "authentication failed, invalid user ID or password")

typedef struct Token
{
	char text[2 * TOKEN_BYTES + 1];
	UT_hash_handle hh;
	Role *role;
	int64_t expires_at;
} Token;

/* By text, and in the order in which they expire. */
static Token *tokens;

static void
drop_oldest_token(void)
{
	Token *token = tokens;

	HASH_DEL(tokens, token);
	role_release(token->role);
	free(token);
}

void
auth_expire_tokens(int64_t now)
{
	while (tokens != NULL && tokens->expires_at <= now)
		drop_oldest_token();
}

static Token *
issue_token(Role *role)
{
	Token *token = allocated(calloc(1, sizeof(Token)));
	unsigned char secret[TOKEN_BYTES];

	if (getentropy(secret, sizeof(secret)) != 0)
		log_fatal("could not get random bytes: %m");
	for (size_t i = 0; i < TOKEN_BYTES; i++)
		snprintf(token->text + 2 * i, 3, "%02x", secret[i]);
	token->role = role_retain(role);
	token->expires_at = now_ms() + service_settings->token_ttl_ms;
	if (HASH_COUNT(tokens) == MAX_TOKENS)
		drop_oldest_token();
	HASH_ADD_STR(tokens, text, token);
	return token;
}

static Role *
role_of_token(const char *text)
{
	Token *token;

	if (strncasecmp(text, BEARER, strlen(BEARER)) == 0)
		text += strlen(BEARER);
	auth_expire_tokens(now_ms());
	HASH_FIND_STR(tokens, text, token);
	return token != NULL && !role_has_ended(token->role) ? role_retain(token->role)
														 : NULL;
}

Refusal
auth_identify(Call *call)
{
	if (call->role != NULL)
		return NO_REFUSAL;
	if (!service_settings->logins)
		call->role = role_retain(role_own());
	else if (call->token != NULL && call->token[0] != '\0')
		call->role = role_of_token(call->token);
	else if (call->certificate_name != NULL && call->certificate_name[0] != '\0')
		call->role = role_assume(call->certificate_name);
	else
		return ETCD_ERROR(GRPC_INVALID_ARGUMENT, "user name is empty");
	return call->role != NULL ? NO_REFUSAL : refusal_of(FAILURE_CREDENTIALS, "");
}

static void
on_logged_in(void *owner, Failure failure, Role *role)
{
	Etcdserverpb__AuthenticateResponse response =
		ETCDSERVERPB__AUTHENTICATE_RESPONSE__INIT;
	ResponseHeader header = header_at(database_state->revision);
	Call *call = owner;

	call->state = NULL;
	if (role == NULL)
	{
		call_refuse(call, failure == FAILURE_CREDENTIALS ? LOGIN_FAILED
														 : refusal_of(failure, ""));
		return;
	}
	response.header = &header;
	response.token = issue_token(role)->text;
	call_reply(call, &response.base);
}

static void
on_ended(Call *call)
{
	login_abandon(call->state);
}

/* For an empty name or password, libpq would use the gateway's own. */
static bool
is_plausible(const char *credential)
{
	return credential[0] != '\0' && strlen(credential) <= MAX_CREDENTIAL_BYTES;
}

void
auth_authenticate(Call *call, const ProtobufCMessage *message)
{
	static const CallHooks hooks = {.ended = on_ended};
	const Etcdserverpb__AuthenticateRequest *request = (const void *) message;

	if (!service_settings->logins)
		call_refuse(
			call, ETCD_ERROR(GRPC_FAILED_PRECONDITION, "authentication is not enabled"));
	else if (!is_plausible(request->name) || !is_plausible(request->password))
		call_refuse(call, LOGIN_FAILED);
	else
	{
		call->hooks = &hooks;
		call->state = login_begin(request->name, request->password, on_logged_in, call);
		if (call->state == NULL)
			call_refuse(call, refusal_of(FAILURE_OVERLOADED, ""));
	}
}

void
auth_status(Call *call, const ProtobufCMessage *message)
{
	Etcdserverpb__AuthStatusResponse response = ETCDSERVERPB__AUTH_STATUS_RESPONSE__INIT;
	ResponseHeader header = header_at(database_state->revision);

	response.header = &header;
	response.enabled = service_settings->logins;
	response.authrevision = 1;
	call_reply(call, &response.base);
}
