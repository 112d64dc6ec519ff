-- The ends of each type's range, loaded and streamed.
-- types t: long int long double float decimal(38,0) decimal(38,38) decimal(9,4) decimal(18,1) string date timestamp timestamptz string
CREATE TABLE t (id int PRIMARY KEY, s smallint, o oid, d float8, f float4, big numeric(38), tiny numeric(38,38), n9 numeric(9,4), n18 numeric(18,1), huge numeric(39), day date, ts timestamp, tz timestamptz, x text);
INSERT INTO t VALUES (1, -32768, 4294967295, 'NaN', '-0', -99999999999999999999999999999999999999, 0.00000000000000000000000000000000000001, -99999.9999, 99999999999999999.9, 1e38, '4713-01-01 BC', '0001-12-31 23:59:59.999999 BC', '1883-11-18 12:00:00.5-04:56:02', '');
INSERT INTO t VALUES (2, 32767, 0, 5e-324, 3.4028235e38, 99999999999999999999999999999999999999, -0.99999999999999999999999999999999999999, 0, -0.1, 0, '12345-06-07', '12345-06-07 08:09:10.12', '1969-12-31 23:59:59.999999+00', E'😀\\N');
INSERT INTO t (id, d, f) VALUES (3, '-Infinity', 'Infinity'), (4, 0.1::float8 + 0.2, 1.17549435e-38);
-- step
INSERT INTO t SELECT id + 10, s, o, d, f, big, tiny, n9, n18, huge, day, ts, tz, x FROM t;
