# etcdwatch's metrics for postgres_exporter, which must connect as a member of
# pg_monitor to a database that has the extension:
#
#   prometheus-postgres-exporter --extend.query-path=postgres_exporter.yaml

etcdwatch:
  query: |
    SELECT current_database() AS datname, history_bytes,
           coalesce(extract(epoch FROM history_age), 0)::float8 AS history_age_seconds,
           coalesce(extract(epoch FROM commit_stalled_for), 0)::float8 AS commit_stalled_seconds,
           coalesce(extract(epoch FROM last_error_at), 0)::float8 AS last_error_timestamp_seconds,
           watchers, leases, overdue_leases,
           commits AS commits_total, expiries AS expiries_total, wl001_errors AS wl001_errors_total,
           events_scanned AS events_scanned_total, events_delivered AS events_delivered_total,
           events_from_memory AS events_from_memory_total
    FROM etcdwatch.status
  metrics:
    - datname: {usage: LABEL, description: Name of the database}
    - history_bytes: {usage: GAUGE, description: Size of the superseded keys and values}
    - history_age_seconds: {usage: GAUGE, description: Age of the oldest revision that is not compacted}
    - commit_stalled_seconds: {usage: GAUGE, description: Age of the oldest commit that has not finished}
    - last_error_timestamp_seconds: {usage: GAUGE, description: When the worker last failed}
    - watchers: {usage: GAUGE, description: Calls that are now in watch or consumer_next}
    - leases: {usage: GAUGE, description: Leases}
    - overdue_leases: {usage: GAUGE, description: Leases past their deadline}
    - commits_total: {usage: COUNTER, description: Revisions committed}
    - expiries_total: {usage: COUNTER, description: Leases that ran out}
    - wl001_errors_total: {usage: COUNTER, description: Requests for history that is gone}
    - events_scanned_total: {usage: COUNTER, description: Events read for watchers}
    - events_delivered_total: {usage: COUNTER, description: Events returned to watchers}
    - events_from_memory_total: {usage: COUNTER, description: Events returned from shared memory}

etcdwatch_consumer:
  query: |
    SELECT current_database() AS datname, name AS consumer,
           extract(epoch FROM lag)::float8 AS lag_seconds, lost::int
    FROM etcdwatch.consumers
  metrics:
    - datname: {usage: LABEL, description: Name of the database}
    - consumer: {usage: LABEL, description: Name of the consumer}
    - lag_seconds: {usage: GAUGE, description: Age of its oldest pending change}
    - lost: {usage: GAUGE, description: Whether it has lost its place}

etcdwatch_locks:
  query: |
    SELECT current_database() AS datname, count(token) AS held,
           coalesce(sum(cardinality(waiters)), 0) AS waiters
    FROM etcdwatch.locks
  metrics:
    - datname: {usage: LABEL, description: Name of the database}
    - held: {usage: GAUGE, description: Locks that are held}
    - waiters: {usage: GAUGE, description: Calls that wait for a lock}
