-- Whatever has no Iceberg type is the text that the server prints, whatever the database's settings.
-- expect t: SELECT id, span, zoned, addr, r, doc, one, CASE WHEN bits IS NOT NULL THEN '\x0401'::bytea END AS bits, vary, padded, amount, p, price, vec FROM t
-- types t: long string string string string string boolean binary string string decimal(6,1) string string string
CREATE DOMAIN inner_amount AS numeric(6,1);
CREATE DOMAIN amount AS inner_amount CHECK (VALUE > 0);
CREATE TABLE t (id int PRIMARY KEY, span interval, zoned timetz, addr inet, r tstzrange, doc json, one bit, bits bit(11), vary varbit, padded char(5), amount amount, p point, price money, vec int2vector);
INSERT INTO t VALUES (1, '1 year -2 days 03:00:00.5', '01:02+05:45', '::1', '[2024-01-01 00:00+02,)', '{"b":  1, "a": 2}', B'1', B'10000000001', B'0010', 'ab', 12.5, '(0.1,1e-7)', 1.5, '1 2');
-- step
INSERT INTO t SELECT 2, span, zoned, addr, r, doc, one, bits, vary, padded, amount, p, price, vec FROM t;
INSERT INTO t (id) VALUES (3);
