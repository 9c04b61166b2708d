"""The rows, by the names that ROWS takes."""

from collections.abc import Callable
from functools import partial

from .lab import Figures, Lab
from .rows import client, keys, leases, tables, watches

Row = Callable[[Lab], Figures]

SUITES: dict[str, dict[str, Row]] = {
    "main": {
        "put1": partial(keys.put, clients=1),
        "put16": partial(keys.put, clients=16),
        "put64": partial(keys.put, clients=64),
        "commit16": partial(keys.cheapest_commit, clients=16),
        "commit64": partial(keys.cheapest_commit, clients=64),
        "cas": keys.compare_and_swap,
        "txn": keys.transactions,
        "upsert": tables.upsert,
        "outbox": tables.outbox,
        "copy": tables.copy,
        "get": keys.get,
        "load": keys.paged_load,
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
}

# These take too long to run unless they are named.
OPT_IN: dict[str, Row] = {
    "keys10m": keys.ten_million_keys,
    "large10m": partial(tables.large_transaction, millions=10),
}
