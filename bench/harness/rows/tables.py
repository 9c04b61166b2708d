"""Tracked tables."""

from ..figures import Rounds
from ..lab import Figures, Lab
from ..postgres import Database, password
from ..processes import Results, with_peak_memory

# 256 characters that differ from row to row.
VALUE = "repeat(md5(id::text), 8)"

LOGGER = """
    CREATE TABLE log (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, change jsonb);
    CREATE FUNCTION log_change() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        INSERT INTO log (change) VALUES (to_jsonb(NEW));
        {also}
        RETURN NULL;
    END $$;
    CREATE TRIGGER log_change AFTER INSERT OR UPDATE ON {table}
        FOR EACH ROW EXECUTE FUNCTION log_change()
"""


def create_table(name: str, more_columns: str = "") -> str:
    return (
        f"CREATE TABLE {name} (id bigint PRIMARY KEY, value text NOT NULL,"
        f" writes bigint NOT NULL DEFAULT 1 {more_columns})"
    )


def insert_rows(name: str, rows: int, first: int = 0) -> str:
    return (
        f"INSERT INTO {name} (id, value)"
        f" SELECT id, {VALUE} FROM generate_series({first}, {first + rows - 1}) AS id"
    )


def track(name: str) -> str:
    return f"SELECT etcdwatch.track('{name}')"


def count_keys(name: str) -> str:
    return f"SELECT count(*) FROM etcdwatch.range('/public/{name}/', keys_only => true)"


class Upserts:
    """Tables that take upserts in turn. Each row counts its writes."""

    def __init__(
        self, database: Database, names: list[str], rows: int, more_columns: str = ""
    ) -> None:
        self.database = database
        self.names = names
        self.rows = rows
        self.writes = rows * len(names)
        self.tracked = False
        for name in names:
            database.session.sql(
                f"{create_table(name, more_columns)}; {insert_rows(name, rows)}"
            )
        database.finish_setup()

    def track(self) -> "Upserts":
        self.database.session.sql(";".join(map(track, self.names)))
        self.database.finish_setup()
        self.tracked = True
        return self

    def turn(self, clients: int = 16, **options: float) -> Results:
        statements = [
            f"INSERT INTO {name} AS t (id, value) VALUES ($1, $2) ON CONFLICT (id)"
            " DO UPDATE SET value = excluded.value, writes = t.writes + 1"
            for name in self.names
        ]
        results = self.database.load(
            "sql", sql=statements, keys=self.rows, clients=clients, **options
        )
        self.writes += int(results["items"])
        return results

    def audit(self) -> None:
        """Every acknowledged upsert is in the table and, if tracked, made a version."""
        counts = ["SELECT sum(writes) FROM {}"]
        if self.tracked:
            counts.append(
                "SELECT sum(version)"
                " FROM etcdwatch.range('/public/{}/', keys_only => true)"
            )
        for count in counts:
            parts = " UNION ALL ".join(map(count.format, self.names))
            self.database.session.expect(
                f"SELECT sum(sum) FROM ({parts}) AS t", self.writes
            )


def compare_upserts(
    lab: Lab,
    ours: Upserts,
    beside: str,
    other: Upserts,
    clients: int = 16,
    rounds: int | None = None,
    **options: float,
) -> Rounds:
    compared = lab.compare(
        lambda: ours.turn(clients, **options),
        beside,
        lambda: other.turn(clients, **options),
        rounds,
    )
    ours.audit()
    other.audit()
    return compared


def upsert(lab: Lab) -> Figures:
    database = lab.database()
    plain = Upserts(database, ["plain"], lab.keys)
    tracked = Upserts(database, ["tracked"], lab.keys).track()
    rounds = compare_upserts(lab, tracked, "untracked", plain, warmup=lab.long_warmup)
    yield rounds.figure("tracked upsert, 16 clients", must=0.85, aim=0.9)


def outbox(lab: Lab) -> Figures:
    database = lab.database()
    logged = Upserts(database, ["logged"], lab.keys)
    database.sql(LOGGER.format(table="logged", also="PERFORM pg_notify('log', '');"))
    tracked = Upserts(database, ["tracked"], lab.keys).track()
    rounds = compare_upserts(
        lab, tracked, "outbox with NOTIFY", logged, warmup=lab.long_warmup
    )
    database.session.expect("SELECT count(*) FROM log", logged.writes - logged.rows)
    yield rounds.figure("tracked upsert against an outbox", must=3, aim=4)


def copy(lab: Lab) -> Figures:
    source = lab.database()
    file = source.cluster.server.folder / "rows"
    path = "'" + str(file).replace("'", "''") + "'"
    source.sql(
        f"COPY (SELECT id, {VALUE} FROM generate_series(1, {lab.million}) AS id)"
        f" TO {path}"
    )

    def turn(capture: str, count: str) -> Results:
        with lab.scope():
            session = lab.database().session
            session.sql(f"{create_table('t')}; {capture}")
            seconds = session.timed(f"COPY t (id, value) FROM {path}")["seconds"]
            session.expect(count, lab.million)
            return {"rate": lab.million / seconds}

    rounds = lab.compare(
        lambda: turn(track("t"), count_keys("t")),
        "a trigger that logs `to_jsonb`",
        lambda: turn(LOGGER.format(table="t", also=""), "SELECT count(*) FROM log"),
        lab.few_rounds,
    )
    file.unlink()
    yield rounds.figure("rows of a COPY of a million, tracked", must=1.5, aim=2)


def untracked(lab: Lab) -> Figures:
    """Two new clusters, alike but for the library. One also tracks another table."""
    loaded = lab.database(lab.cluster())
    loaded.sql(f"{create_table('other')}; {track('other')}")
    bare = lab.plain_database(lab.cluster({"shared_preload_libraries": ""}))
    ours, other = Upserts(loaded, ["t"], lab.keys), Upserts(bare, ["t"], lab.keys)

    # One round varies by ten times the margin, so there are many short ones.
    many, seconds = 6 * lab.settings.rounds, lab.settings.seconds / 2
    rounds = compare_upserts(
        lab, ours, "library not loaded", other, rounds=many, seconds=seconds
    )
    yield rounds.figure("untracked upsert, 16 clients", must=0.99, aim=1)


def wide_rows(lab: Lab) -> Figures:
    kinds = ["int DEFAULT 123456", "text DEFAULT 'some words'", "numeric DEFAULT 12.34"]
    kinds += ["timestamptz DEFAULT now()", "boolean DEFAULT true"]
    columns = "".join(f", column{i} {kinds[i % len(kinds)]}" for i in range(97))
    database = lab.database()
    plain = Upserts(database, ["plain"], lab.keys // 5, columns)
    tracked = Upserts(database, ["tracked"], lab.keys // 5, columns).track()
    rounds = compare_upserts(lab, tracked, "untracked", plain)
    yield rounds.figure("tracked upsert, 100 columns")


def thousand_tables(lab: Lab) -> Figures:
    numbers = range(lab.scaled(1000))
    crowded, empty = lab.database(), lab.database()
    tracked = Upserts(crowded, [f"t{number}" for number in numbers], 10).track()
    for name in tracked.names:
        crowded.session.sql(f"SELECT etcdwatch.subscribe('{name}', '/public/{name}/')")
    plain = Upserts(empty, tracked.names, 10)

    # Each backend plans a statement six times before it keeps the plan.
    warmup = 2 * 7 * len(numbers)
    rounds = compare_upserts(
        lab, tracked, "untracked", plain, clients=2, warmup_items=warmup
    )
    yield rounds.figure("upserts over 1,000 tracked and subscribed tables, 2 clients")

    for database in crowded, empty:
        database.fill(lab.keys)
    for workload in "get", "put":
        rounds = lab.compare(
            lambda: crowded.load(workload, clients=16),
            "none",
            lambda: empty.load(workload, clients=16),
        )
        yield rounds.figure(f"`{workload}` beside 1,000 tracked and subscribed tables")
    crowded.audit()


def large_transaction(lab: Lab, millions: int) -> Figures:
    rows = millions * lab.million
    first = 10**9  # ids of one length, so that keys sort as numbers do
    label = f"{millions * 1_000_000:,} rows"
    database = lab.database()
    count = lab.settings.rounds if millions == 1 else 1
    plain = [f"plain{number}" for number in range(count)]
    tracked = [f"tracked{number}" for number in range(count)]
    database.sql("; ".join([*map(create_table, plain + tracked), *map(track, tracked)]))
    cursor = database.revision()

    def measured(statement: str) -> Results:
        """On a new backend, while another client's puts are watched."""
        with database.fresh_session() as session, database.meanwhile(
            "deliver"
        ) as delays:
            results = with_peak_memory(
                database.server_pid(), lambda: session.timed(statement)
            )
        return results | {"max": delays["max"]}

    def watch(split: int) -> Results:
        return with_peak_memory(
            database.server_pid(),
            lambda: database.load(
                "catchup",
                prefix="/public/tracked0/",
                revision=cursor,
                count=rows,
                split=split,
                seconds=0,
                warmup=0,
            ),
        )

    rounds = lab.compare(
        lambda: measured(insert_rows(tracked.pop(0), rows, first)),
        "untracked",
        lambda: measured(insert_rows(plain.pop(0), rows, first)),
        rounds=count,
    )
    yield rounds.figure(f"a commit of {label}", "s", must=2, aim=1.6)
    yield rounds.figure(f"a commit of {label}, above untracked", "MB backend").excess(
        100 if millions == 1 else None
    )
    title = f"from `put` to a watcher during a commit of {label}"
    yield rounds.figure(title, "ms max")
    yield rounds.figure(title, "ms max").alone(must=250)
    if lab.settings.sides != ("ours", "other"):
        return

    for split, manner in (1, "with `split`"), (0, "without `split`"):
        rounds = lab.repeat(lambda: watch(split), rounds=1)
        title = f"`watch` of a revision of {label}, {manner}"
        yield rounds.figure(f"events of {title}")
        yield rounds.figure(title, "MB backend", must=100)
        yield rounds.figure(title, "MB client")

    rounds = lab.repeat(lambda: measured(track("plain0")), rounds=1)
    database.session.expect(count_keys("plain0"), rows)
    yield rounds.figure(f"`track` of {label}", "s")
    yield rounds.figure(f"`track` of {label}", "MB backend", must=100)


def permission_check(lab: Lab) -> Figures:
    """The role reads one prefix by a grant, and a table's keys by SELECT."""
    admin = lab.filled_database()
    role = f"{admin.name}_reader"
    admin.sql(
        f"""
        CREATE ROLE {role} LOGIN PASSWORD '{password()}';
        SELECT etcdwatch.grant_prefix('{role}', '/k/', 'read');
        CREATE TABLE t (id text PRIMARY KEY, value text);
        GRANT SELECT ON t TO {role};
        {track('t')};
        INSERT INTO t SELECT to_char(id, 'FM00000000'), {VALUE}
            FROM generate_series(0, {lab.keys - 1}) AS id
        """
    )
    admin.finish_setup()
    size = admin.sql("SELECT length(value) FROM etcdwatch.get('/public/t/00000000')")
    reader = lab.connect(admin.cluster, admin.name, role)
    reader.defaults = admin.defaults

    def compare(workload: str, **options: str | int) -> Rounds:
        return lab.compare(
            lambda: reader.load(workload, clients=16, **options),
            "a superuser",
            lambda: admin.load(workload, clients=16, **options),
        )

    for right, prefix, length, change in [
        (
            "a granted prefix",
            "/k/",
            256,
            "SELECT etcdwatch.put('/k/0', repeat('v', 256))",
        ),
        (
            "SELECT",
            "/public/t/",
            int(size),
            "INSERT INTO t VALUES ('0', repeat('v', 256))",
        ),
    ]:
        rounds = compare("get", prefix=prefix, size=length)
        yield rounds.figure(f"`get` by a role with {right}", must=0.95)
        cursor = admin.revision()
        admin.sql(change)
        rounds = compare("catchup", prefix=prefix, revision=cursor, count=1)
        yield rounds.figure(f"`watch` of one event by a role with {right}", must=0.95)
