-- Types that are bytes in the log and text in a query, and compressed columns.
-- loads t: 1
CREATE TABLE t (id uuid PRIMARY KEY, six inet6, four inet4, doc json, a text COMPRESSED, b varchar(255) COMPRESSED CHARSET latin1, c blob COMPRESSED);
-- step
INSERT INTO t VALUES ('123e4567-e89b-12d3-a456-426655440000', '2001:db8::ff00:42:8329', '10.0.0.0', '{"b":1, "a":2}', repeat('é', 500), repeat('é', 200), '');
INSERT INTO t VALUES ('00000000-0000-0000-0000-000000000000', '::', '0.0.0.0', NULL, 'short', 'x', repeat(x'00', 300));
INSERT INTO t (id, six) VALUES ('f81d4fae-7dec-41d0-a765-00a0c91e6bf6', '::ffff:1.2.3.4'), (uuid(), '::1.2.3.4'), (uuid(), '1:0:2:3:4:5:6:7'), (uuid(), '1:0:0:2::'), (uuid(), '::1');
SET column_compression_zlib_wrap = ON;
UPDATE t SET a = repeat('z', 500) WHERE four IS NULL;
