/*
 * methods.c
 *	  Every method of etcd's API, and who serves it.
 */
#include "election.pb-c.h"
#include "health.pb-c.h"
#include "lock.pb-c.h"
#include "service/call.h"

#define ETCD "/etcdserverpb."
#define LOCK "/v3lockpb.Lock/"
#define ELECTION "/v3electionpb.Election/"

#define PAIR(stem) &stem##_request__descriptor, &stem##_response__descriptor
#define STREAMS .takes_stream = true, .gives_stream = true, .is_lasting = true

#define INSTEAD(text) .alternative = "etcdwatch: " text
#define MEMBERS                                                                          \
	INSTEAD("there are no members to manage; add gateways, or PostgreSQL standbys")
#define HASHES                                                                           \
	INSTEAD("there are no replicas to compare; use pg_amcheck or etcdwatch.verify()")
#define SWITCH INSTEAD("logins are set by the gateway's option --logins")
#define USERS                                                                            \
	INSTEAD("users are PostgreSQL's roles; use CREATE ROLE, ALTER ROLE and GRANT")
#define RIGHTS INSTEAD("rights are PostgreSQL's; use GRANT and etcdwatch.grant_prefix()")

/* clang-format off */
const Method service_methods[] = {
	{ETCD "KV/Range", {"kv/range"}, PAIR(etcdserverpb__range), .receive = kv_range},
	{ETCD "KV/Put", {"kv/put"}, PAIR(etcdserverpb__put), .receive = kv_put},
	{ETCD "KV/Txn", {"kv/txn"}, PAIR(etcdserverpb__txn), .receive = kv_txn},
	{ETCD "KV/DeleteRange", {"kv/deleterange"},
	 PAIR(etcdserverpb__delete_range), .receive = kv_delete_range},
	{ETCD "KV/Compact", {"kv/compaction"},
	 PAIR(etcdserverpb__compaction), .receive = kv_compact},
	{ETCD "KV/RangeStream", INSTEAD("read ranges in pages, with Range")},

	/* A bad token refuses each watcher, and not the stream. */
	{ETCD "Watch/Watch", {"watch"},
	 PAIR(etcdserverpb__watch), STREAMS, .is_public = true, .receive = watch_receive},

	{ETCD "Lease/LeaseGrant", {"lease/grant"},
	 PAIR(etcdserverpb__lease_grant), .receive = lease_grant},
	{ETCD "Lease/LeaseRevoke", {"lease/revoke", "kv/lease/revoke"},
	 PAIR(etcdserverpb__lease_revoke), .receive = lease_revoke},
	{ETCD "Lease/LeaseKeepAlive", {"lease/keepalive"},
	 PAIR(etcdserverpb__lease_keep_alive), STREAMS, .receive = lease_keep_alive},
	{ETCD "Lease/LeaseTimeToLive", {"lease/timetolive", "kv/lease/timetolive"},
	 PAIR(etcdserverpb__lease_time_to_live), .receive = lease_time_to_live},
	{ETCD "Lease/LeaseLeases", {"lease/leases", "kv/lease/leases"},
	 PAIR(etcdserverpb__lease_leases), .receive = lease_leases},

	{LOCK "Lock", {"lock/lock"},
	 PAIR(v3lockpb__lock), .is_lasting = true, .receive = lock_lock},
	{LOCK "Unlock", {"lock/unlock"}, PAIR(v3lockpb__unlock), .receive = lock_unlock},

	{ELECTION "Campaign", {"election/campaign"},
	 PAIR(v3electionpb__campaign), .is_lasting = true, .receive = election_campaign},
	{ELECTION "Proclaim", {"election/proclaim"},
	 PAIR(v3electionpb__proclaim), .receive = election_proclaim},
	{ELECTION "Leader", {"election/leader"},
	 PAIR(v3electionpb__leader), .receive = election_leader},
	{ELECTION "Observe", {"election/observe"}, PAIR(v3electionpb__leader),
	 .gives_stream = true, .is_lasting = true, .receive = election_observe},
	{ELECTION "Resign", {"election/resign"},
	 PAIR(v3electionpb__resign), .receive = election_resign},

	{ETCD "Cluster/MemberList", {"cluster/member/list"},
	 PAIR(etcdserverpb__member_list), .is_public = true, .receive = cluster_member_list},
	{ETCD "Cluster/MemberAdd", {"cluster/member/add"}, MEMBERS},
	{ETCD "Cluster/MemberRemove", {"cluster/member/remove"}, MEMBERS},
	{ETCD "Cluster/MemberUpdate", {"cluster/member/update"}, MEMBERS},
	{ETCD "Cluster/MemberPromote", {"cluster/member/promote"}, MEMBERS},

	{ETCD "Maintenance/Status", {"maintenance/status"},
	 PAIR(etcdserverpb__status), .receive = maintenance_status},
	{ETCD "Maintenance/Alarm", {"maintenance/alarm"},
	 PAIR(etcdserverpb__alarm), .is_public = true, .receive = maintenance_alarm},
	{ETCD "Maintenance/Defragment", {"maintenance/defragment"},
	 PAIR(etcdserverpb__defragment), .receive = maintenance_defragment},
	{ETCD "Maintenance/Hash", {"maintenance/hash"}, HASHES},
	{ETCD "Maintenance/HashKV", {"maintenance/hashkv"}, HASHES},
	{ETCD "Maintenance/Snapshot", {"maintenance/snapshot"},
	 INSTEAD("back the database up with pg_dump or pg_basebackup")},
	{ETCD "Maintenance/MoveLeader", {"maintenance/transfer-leadership"},
	 INSTEAD("the leader is PostgreSQL's primary; promote a standby with pg_promote()")},
	{ETCD "Maintenance/Downgrade", {"maintenance/downgrade"},
	 INSTEAD("the storage's version is the extension's; see ALTER EXTENSION")},

	{ETCD "Auth/Authenticate", {"auth/authenticate"},
	 PAIR(etcdserverpb__authenticate), .is_public = true, .receive = auth_authenticate},
	{ETCD "Auth/AuthStatus", {"auth/status"},
	 PAIR(etcdserverpb__auth_status), .is_public = true, .receive = auth_status},
	{ETCD "Auth/AuthEnable", {"auth/enable"}, SWITCH},
	{ETCD "Auth/AuthDisable", {"auth/disable"}, SWITCH},
	{ETCD "Auth/UserAdd", {"auth/user/add"}, USERS},
	{ETCD "Auth/UserGet", {"auth/user/get"}, USERS},
	{ETCD "Auth/UserList", {"auth/user/list"}, USERS},
	{ETCD "Auth/UserDelete", {"auth/user/delete"}, USERS},
	{ETCD "Auth/UserChangePassword", {"auth/user/changepw"}, USERS},
	{ETCD "Auth/UserGrantRole", {"auth/user/grant"}, USERS},
	{ETCD "Auth/UserRevokeRole", {"auth/user/revoke"}, USERS},
	{ETCD "Auth/RoleAdd", {"auth/role/add"}, USERS},
	{ETCD "Auth/RoleGet", {"auth/role/get"}, RIGHTS},
	{ETCD "Auth/RoleList", {"auth/role/list"}, USERS},
	{ETCD "Auth/RoleDelete", {"auth/role/delete"}, USERS},
	{ETCD "Auth/RoleGrantPermission", {"auth/role/grant"}, RIGHTS},
	{ETCD "Auth/RoleRevokePermission", {"auth/role/revoke"}, RIGHTS},

	{"/grpc.health.v1.Health/Check", {NULL},
	 PAIR(grpc__health__v1__health_check), .is_public = true, .receive = health_check},
	{"/grpc.health.v1.Health/Watch", INSTEAD("poll Check, or GET /readyz")},
};
/* clang-format on */

const size_t service_method_count = sizeof(service_methods) / sizeof(service_methods[0]);
