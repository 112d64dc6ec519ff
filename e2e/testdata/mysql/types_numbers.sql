-- The ends of every range.
-- loads t: 1
-- types t: long int int int int int int long long decimal(20,0) decimal(38,10) decimal(9,9) decimal(10,0) string float double boolean binary binary int int
CREATE TABLE t (id tinyint PRIMARY KEY, a tinyint unsigned, b smallint, c smallint unsigned, d mediumint, e mediumint unsigned, f int, g int unsigned, h bigint, i bigint unsigned, j decimal(38,10), k decimal(9,9), l decimal, wide decimal(65,30), m float, n double, o bit(1), p bit(9), q bit(64), y year, z smallint(6) zerofill);
-- step
INSERT INTO t VALUES (-128, 0, -32768, 0, -8388608, 0, -2147483648, 0, -9223372036854775808, 0, -9999999999999999999999999999.9999999999, -0.000000001, -1, -0.000000000000000000000000000001, -3.402823e38, -1.797693134862e308, 0, 0, 0, 0, 0);
INSERT INTO t VALUES (127, 255, 32767, 65535, 8388607, 16777215, 2147483647, 4294967295, 9223372036854775807, 18446744073709551615, 9999999999999999999999999999.9999999999, 0.999999999, 9999999999, 99999999999999999999999999999999999.999999999999999999999999999999, 1.17549435e-38, 5e-324, 1, 257, 18446744073709551615, 2155, 12);
INSERT INTO t (id, j, k, wide, m, y) VALUES (0, 0, 0, 1000000000.5, 16777217, 1901);
INSERT INTO t (id) VALUES (1);
