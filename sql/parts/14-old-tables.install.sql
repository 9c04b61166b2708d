/* The tables of 1.0, which its dumps name.  The next part sees to it that they stay empty. */

CREATE TABLE history (
    ticket          bigint NOT NULL,
    version         bigint,
    create_revision bigint,
    lease           bigint,
    replaces        bigint,
    previous        bigint,
    settled         bigint,
    superseded      bigint,
    committed_at    timestamptz,
    key             text COLLATE "C" NOT NULL,
    value           text,
    PRIMARY KEY (ticket, key)
) USING heap;

CREATE TABLE commits (
    revision     bigint PRIMARY KEY,
    ticket       bigint,
    rows_left    bigint,
    previous     bigint,
    settled      bigint,
    superseded   bigint,
    committed_at timestamptz
) USING heap;

CREATE TABLE epochs (
    revision   bigint PRIMARY KEY,
    safe_point bigint
) USING heap;

CREATE TABLE compactions (
    revision     bigint PRIMARY KEY,
    superseded   bigint,
    committed_at timestamptz
) USING heap;

CREATE TABLE progress (
    id              bigint PRIMARY KEY,
    settled         bigint,
    reclaimed       bigint,
    reclaimed_bytes bigint,
    first_epoch     bigint,
    reclaimed_key   text COLLATE "C"
) USING heap;

CREATE TABLE restores (
    xid bigint PRIMARY KEY
) USING heap;

CREATE TABLE plain_keys (
    lease bigint,
    token bigint,
    key   text COLLATE "C" PRIMARY KEY
) USING heap;

CREATE TABLE granted_leases (
    id         bigint PRIMARY KEY,
    serial     bigint NOT NULL,
    ttl        interval NOT NULL,
    expires_by timestamptz,
    owner      stored_role NOT NULL,
    last_error text
) USING heap;

CREATE TABLE leased_rows (
    lease bigint,
    key   text COLLATE "C",
    PRIMARY KEY (lease, key)
) USING heap;

CREATE TABLE tracked_tables (
    prefix       text COLLATE "C" PRIMARY KEY,
    tbl          regclass NOT NULL,
    columns      text[] NOT NULL,
    key_columns  text[] NOT NULL,
    lease_column text
) USING heap;

CREATE TABLE generations (
    prefix    text COLLATE "C",
    began     bigint,
    tbl       regclass,
    columns   text[],
    selectors stored_role[],
    grantees  stored_role[],
    PRIMARY KEY (prefix, began)
) USING heap;

CREATE TABLE prefix_grants (
    prefix    text COLLATE "C",
    grantee   stored_role,
    tbl       regclass,
    may_write boolean NOT NULL,
    PRIMARY KEY (prefix, grantee, tbl)
) USING heap;

CREATE TABLE channels (
    channel text COLLATE "C" PRIMARY KEY,
    prefix  text COLLATE "C" NOT NULL,
    owner   stored_role NOT NULL
) USING heap;
