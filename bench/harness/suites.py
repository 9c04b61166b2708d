"""The rows, by the names that ROWS takes."""

from collections.abc import Callable
from functools import partial

from .lab import Figures, Lab
from .rows import (
    client,
    features,
    gateway,
    keys,
    kubernetes,
    leases,
    steady,
    tables,
    watches,
)

Row = Callable[[Lab], Figures]

SUITES: dict[str, dict[str, Row]] = {
    "main": {
        "put1": partial(keys.put, clients=1),
        "put16": partial(keys.put, clients=16),
        "put64": keys.put_by_many,
        "batch": partial(keys.batches, one_key=False),
        "batch-hot": partial(keys.batches, one_key=True),
        "cas": keys.compare_and_swap,
        "txn": keys.transactions,
        "upsert": tables.upsert,
        "outbox": tables.outbox,
        "copy": tables.copy,
        "get": keys.get,
        "load": keys.paged_load,
        "load-packed": keys.packed_load,
        "versions": keys.paged_load_of_versions,
        "catchup": watches.catch_up,
        "catchup-put": watches.put_during_catch_up,
        "deliver": watches.deliver,
        "idle": watches.put_with_idle_watchers,
        "fanout": watches.fan_out,
        "compact": keys.put_during_compaction,
        "untracked": tables.untracked,
        "lateness": leases.lateness,
        "expire": leases.expiry_rate,
        "renew": leases.renew,
        "renew-many": leases.renew_many,
        "lock": leases.hand_over,
        "cli": client.command_line,
        "mirror": client.mirror,
        "cache": client.cache,
    },
    "gateway": {
        "g-put1": partial(gateway.put, clients=1, must=1, aim=1.3),
        "g-put16": partial(gateway.put, clients=16, must=1.5, aim=2),
        "g-put64": partial(gateway.put, clients=64, must=2, aim=3),
        "g-streams": gateway.streams,
        "g-hot": gateway.hot_key,
        "g-update": gateway.update,
        "g-get": gateway.get,
        "g-pages": gateway.pages,
        "g-fanout": gateway.fan_out,
        "g-catchup": gateway.catch_up,
        "g-deliver": gateway.deliver,
        "g-renew": gateway.keep_alives,
        "g-lock": gateway.hand_over,
        "g-kubernetes": kubernetes.create_objects,
    },
    "wide": {
        "16b": partial(keys.value_size, label="16 bytes", size=16, keys=100_000),
        "4kb": partial(keys.value_size, label="4 kB", size=4096, keys=20_000),
        "1mb": partial(keys.value_size, label="1 MB", size=1 << 20, keys=100),
        "columns": tables.wide_rows,
        "hot": keys.hot_key,
        "deleted": keys.mostly_deleted,
        "quiet": watches.quiet_prefix,
        "tables": tables.thousand_tables,
        "standby": watches.standby,
        "footprint": keys.footprint,
        "leases": leases.million_leases,
        "large": partial(tables.large_transaction, millions=1),
        "rights": tables.permission_check,
    },
    "features": {
        "bytes": features.bytes_forms,
        "prefixes": features.several_prefixes,
        "consumer": features.consumer,
        "migration": features.migration,
        "json": features.json_api,
        "tls": features.over_tls,
        "logins": features.logins,
    },
    "steady": {
        "steady": partial(steady.steady, gateway=False),
        "g-steady": partial(steady.steady, gateway=True),
    },
}

# The first figure of each of these opens the performance page.
HEADLINE = "get put16 batch cas txn load catchup fanout lock upsert".split()

# These take too long to run unless they are named.
OPT_IN: dict[str, Row] = {
    "keys10m": keys.ten_million_keys,
    "large10m": partial(tables.large_transaction, millions=10),
}
