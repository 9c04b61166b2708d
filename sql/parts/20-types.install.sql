/* The row types that 1.0 had already */

CREATE TYPE entry AS (
    key             text COLLATE "C",
    value           text,
    create_revision bigint,
    mod_revision    bigint,
    version         bigint,
    lease           bigint
);
COMMENT ON TYPE entry IS 'a key as of one revision';

CREATE TYPE event AS (
    revision        bigint,
    type            text,
    key             text COLLATE "C",
    value           text,
    prev_value      text,
    create_revision bigint,
    version         bigint,
    lease           bigint,
    more            boolean
);
COMMENT ON TYPE event IS 'a put, a delete, or the progress row that ends a batch';
