-- Every length of fraction, negative times, and instants written in another zone.
-- loads t: 1
CREATE TABLE t (id int PRIMARY KEY, d date, a datetime, b datetime(1), c datetime(4), e datetime(6), f timestamp NULL, g timestamp(2) NULL, h timestamp(3) NULL, i timestamp(6) NULL, j time, k time(1), l time(2), m time(3), n time(4), o time(5), p time(6));
-- step
SET time_zone = '-03:30';
INSERT INTO t SELECT id, date(x), x, x, x, x, y, y, y, y, z, z, z, z, z, z, z FROM (SELECT 1 id, cast('1000-01-01 00:00:00.123456' AS datetime(6)) x, cast('1970-01-01 00:00:01.123456' AS datetime(6)) y, cast('-838:59:58.123456' AS time(6)) z UNION ALL SELECT 2, '9999-12-31 23:59:58.999999', '2038-01-18 23:00:00.999999', '-00:00:00.010001' UNION ALL SELECT 3, '1969-12-31 23:59:59.400001', '2024-02-29 12:00:00', '100:00:01.5' UNION ALL SELECT 4, '1582-10-10 00:00:00', '2000-01-01 00:00:00.01', '-01:00:00') q;
