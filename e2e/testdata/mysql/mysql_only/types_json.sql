-- JSON is printed as the server prints it, SQL values inside it too.
-- loads t: 1
CREATE TABLE t (id int PRIMARY KEY, doc json);
-- step
INSERT INTO t VALUES (1, 'null'), (2, '"a\\"\\\\/\\u0001\\u007f\\t😀"'), (3, '[true, false, null, {}, [], -1, 32768, -32769, 65536, 4294967296, -9223372036854775808]'), (4, NULL);
INSERT INTO t VALUES (5, '[0.0, -0.0, 1e14, 1e15, 1.5e15, 123456789012345678.0, 1234567890123456.5, 1e-14, 1e-15, 1e-16, 1.2345678901234567e-15, 1.7976931348623157e308, 5e-324, 0.1]');
INSERT INTO t VALUES (6, json_object('p', 1.50, 'n', -0.05, 'd', date '2020-01-02', 't', time '-100:02:03.5', 'dt', timestamp '2020-01-02 03:04:05', 'b', cast(repeat('x', 200) AS binary), 'bit', b'101', '', 1));
INSERT INTO t VALUES (7, json_object('large', repeat('x', 70000), 'n', 100000, 'inner', json_array(1, 'two')));
