/*
 * cluster.c
 *	  The Cluster and Maintenance services, and gRPC's health check.
 *
 * The database is the cluster's one member and its leader, whichever gateway is asked.
 */
#include <stdio.h>
#include <string.h>

#include "health.pb-c.h"
#include "service/call.h"

/*
 * Some clients replace their endpoints with these, so the default is the one that
 * worked.
 */
static void
on_members(void *owner, const Outcome *outcome)
{
	Etcdserverpb__MemberListResponse response = ETCDSERVERPB__MEMBER_LIST_RESPONSE__INIT;
	Etcdserverpb__Member member = ETCDSERVERPB__MEMBER__INIT;
	Etcdserverpb__Member *members = &member;
	ResponseHeader header = header_at(outcome->response.revision);
	Call *call = owner;
	char url[512];
	char *own_urls[] = {call->authority != NULL ? url : NULL, NULL};

	if (call_failed(call, outcome))
		return;
	if (call->authority != NULL)
		snprintf(url, sizeof(url), "%s://%s", call->is_tls ? "https" : "http",
				 call->authority);
	member.id = header.member_id;
	member.name = (char *) service_settings->name;
	member.clienturls = service_settings->advertise_client_urls != NULL
							? service_settings->advertise_client_urls
							: own_urls;
	while (member.clienturls[member.n_clienturls] != NULL)
		member.n_clienturls++;
	response.header = &header;
	response.n_members = 1;
	response.members = &members;
	call_reply(call, &response.base);
}

void
cluster_member_list(Call *call, const ProtobufCMessage *message)
{
	call_await(call, request_revision(role_own(), on_members, call));
}

/*
 * Tools compare the Raft indexes to find a member that lags.  The revision serves for
 * that.
 */
static void
on_status(void *owner, const Outcome *outcome)
{
	Etcdserverpb__StatusResponse response = ETCDSERVERPB__STATUS_RESPONSE__INIT;
	ResponseHeader header;

	if (call_failed(owner, outcome))
		return;
	header = header_at(column_int64(outcome->rows, 0, 0));
	response.header = &header;
	response.version = response.storageversion = ETCD_VERSION;
	response.dbsize = response.dbsizeinuse = column_int64(outcome->rows, 0, 1);
	response.leader = header.member_id;
	response.raftterm = header.raft_term;
	response.raftindex = response.raftappliedindex = (uint64_t) header.revision;
	call_reply(owner, &response.base);
}

void
maintenance_status(Call *call, const ProtobufCMessage *message)
{
	call_await(call, request_size(call->role, on_status, call));
}

void
maintenance_alarm(Call *call, const ProtobufCMessage *message)
{
	const Etcdserverpb__AlarmRequest *request = (const void *) message;

	if (request->action == ETCDSERVERPB__ALARM_REQUEST__ALARM_ACTION__GET)
		call_await(call, request_revision(role_own(), call_reply_when_done, call));
	else
		call_refuse(call,
					(Refusal){GRPC_UNIMPLEMENTED,
							  "etcdwatch: there are no alarms; monitor PostgreSQL's disk "
							  "and the view etcdwatch.status"});
}

/* Autovacuum makes compacted space reusable, so there is nothing to do. */
void
maintenance_defragment(Call *call, const ProtobufCMessage *message)
{
	call_await(call, request_revision(call->role, call_reply_when_done, call));
}

void
health_check(Call *call, const ProtobufCMessage *message)
{
	const Grpc__Health__V1__HealthCheckRequest *request = (const void *) message;
	Grpc__Health__V1__HealthCheckResponse response =
		GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__INIT;

	response.status =
		database_state->problem == NULL
			? GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__SERVING_STATUS__SERVING
			: GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__SERVING_STATUS__NOT_SERVING;
	if (request->service[0] != '\0')
		call_refuse(call, (Refusal){GRPC_NOT_FOUND, "unknown service"});
	else
		call_reply(call, &response.base);
}
