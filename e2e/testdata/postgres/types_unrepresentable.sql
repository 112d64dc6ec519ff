-- Values that Iceberg cannot hold become null.
-- expect t: SELECT id, NULL::date AS d, NULL::timestamp AS ts, NULL::timestamptz AS tz, NULL::numeric(5,2) AS n, '{NULL,2000-01-01}'::date[] AS days, free FROM t
CREATE TABLE t (id int PRIMARY KEY, d date, ts timestamp, tz timestamptz, n numeric(5,2), days date[], free numeric);
INSERT INTO t VALUES (1, 'infinity', '294276-12-31', '-infinity', 'NaN', '{infinity,2000-01-01}', 'NaN');
-- step
INSERT INTO t SELECT 2, d, ts, tz, n, days, free FROM t;
