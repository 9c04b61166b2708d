/* The methods of etcd that the checker and the benchmark call. */
#include "grpc.h"

const GrpcMethod etcd_range = {"/etcdserverpb.KV/Range",
							   &etcdserverpb__range_response__descriptor, false};
const GrpcMethod etcd_put = {"/etcdserverpb.KV/Put",
							 &etcdserverpb__put_response__descriptor, false};
const GrpcMethod etcd_delete_range = {"/etcdserverpb.KV/DeleteRange",
									  &etcdserverpb__delete_range_response__descriptor,
									  false};
const GrpcMethod etcd_txn = {"/etcdserverpb.KV/Txn",
							 &etcdserverpb__txn_response__descriptor, false};
const GrpcMethod etcd_watch = {"/etcdserverpb.Watch/Watch",
							   &etcdserverpb__watch_response__descriptor, true};
const GrpcMethod etcd_lease_grant = {"/etcdserverpb.Lease/LeaseGrant",
									 &etcdserverpb__lease_grant_response__descriptor,
									 false};
const GrpcMethod etcd_lease_revoke = {"/etcdserverpb.Lease/LeaseRevoke",
									  &etcdserverpb__lease_revoke_response__descriptor,
									  false};
const GrpcMethod etcd_lease_keep_alive = {
	"/etcdserverpb.Lease/LeaseKeepAlive",
	&etcdserverpb__lease_keep_alive_response__descriptor, true};
const GrpcMethod etcd_lock = {"/v3lockpb.Lock/Lock", &v3lockpb__lock_response__descriptor,
							  false};
const GrpcMethod etcd_unlock = {"/v3lockpb.Lock/Unlock",
								&v3lockpb__unlock_response__descriptor, false};
const GrpcMethod etcd_compact = {"/etcdserverpb.KV/Compact",
								 &etcdserverpb__compaction_response__descriptor, false};
