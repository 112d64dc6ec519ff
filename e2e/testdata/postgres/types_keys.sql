-- Deletes find their rows by every type that a key can have.
CREATE TABLE t (v int, u uuid, d date, ts timestamp, tz timestamptz, small numeric(5,2), wide numeric(30,5), free numeric, ok boolean, c char(4), s smallint, PRIMARY KEY (s, c, ok, free, wide, small, tz, ts, d, u));
CREATE TABLE bytes (k bytea, part int, v int, PRIMARY KEY (k, part));
INSERT INTO t SELECT i, md5(i::text)::uuid, DATE '1969-12-30' + i, '1969-12-31 23:59:59.999999', '2024-01-01 00:00:00.000001+01', -1.5, -12345678901234567890.5, 1.0, i > 1, 'é', -i FROM generate_series(1, 4) i;
INSERT INTO bytes VALUES ('\x00ff', 1, 1), ('', 1, 2), ('\x00', 1, 3);
-- step
UPDATE t SET v = 10 WHERE v = 1;
UPDATE t SET free = 1.00 WHERE v = 2;
DELETE FROM t WHERE v = 3;
UPDATE bytes SET v = 10 WHERE v = 1;
DELETE FROM bytes WHERE v = 2;
-- step
UPDATE bytes SET k = '\x01' WHERE v = 10;
UPDATE bytes SET v = 30 WHERE v = 3;
