--
-- What a migration is told about a tracked table.
--
SET search_path = public, etcdwatch;

CREATE TABLE items (id int, name text, lease bigint);
INSERT INTO items VALUES (1, 'anvil');
SELECT track('items');
ALTER TABLE items ADD PRIMARY KEY (id);
SELECT track('items', '/items/', '{id,name}', lease_column => 'lease');

-- With a list of columns, a new one is published only on request.
ALTER TABLE items ADD price numeric DEFAULT 9.50;
SELECT value FROM get('/items/1');
SELECT track('items', columns => '{id,name,price}');
SELECT value FROM get('/items/1');

-- The key must stay unique and not null.
ALTER TABLE items DROP id;
\echo :SQLSTATE
ALTER TABLE items DROP CONSTRAINT items_pkey;
\echo :SQLSTATE

CREATE TABLE codes (code text NOT NULL);
CREATE UNIQUE INDEX codes_index ON codes (code);
SELECT track('codes', key_columns => '{code}');
ALTER TABLE codes ALTER code DROP NOT NULL;
\echo :SQLSTATE
DROP INDEX codes_index;
\echo :SQLSTATE
DROP INDEX CONCURRENTLY codes_index;
\echo :SQLSTATE

-- Rows must not change, or vanish, behind etcdwatch's back.
ALTER TABLE items SET UNLOGGED;
\echo :SQLSTATE
ALTER TABLE items ALTER name TYPE regclass USING NULL;
\echo :SQLSTATE
ALTER TABLE items ALTER lease TYPE text;
\echo :SQLSTATE
CREATE TABLE special_items () INHERITS (items);
\echo :SQLSTATE

CREATE TABLE parts (code text PRIMARY KEY) PARTITION BY LIST (code);
CREATE TABLE part PARTITION OF parts FOR VALUES IN ('a');
SELECT track('parts');
SELECT track('part');
\echo :SQLSTATE
ALTER TABLE part SET UNLOGGED;
\echo :SQLSTATE
CREATE UNLOGGED TABLE other_parts PARTITION OF parts DEFAULT;
\echo :SQLSTATE
ALTER TABLE parts ATTACH PARTITION codes DEFAULT;
\echo :SQLSTATE

-- The triggers stay.
DROP TRIGGER etcdwatch_capture ON codes;
ALTER TRIGGER etcdwatch_capture ON codes RENAME TO mine;
\echo :SQLSTATE

-- Prefixes do not overlap.
SELECT track('codes', '/items/codes/');
SELECT put('/codes/taken', '');
SELECT track('codes', '/codes/');

-- Keys and values have limits.
INSERT INTO codes VALUES (repeat('k', 2000));
\echo :SQLSTATE
UPDATE items SET name = repeat(repeat('v', 1024), 64 * 1024);
\echo :SQLSTATE

-- None of this did any harm.
INSERT INTO codes VALUES ('b');
INSERT INTO parts VALUES ('a');
SELECT key, value FROM range();
SELECT * FROM verify();
