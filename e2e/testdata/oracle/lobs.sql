CREATE TABLE t (id int PRIMARY KEY, n int, c CLOB, nc NCLOB, b BLOB)
INSERT INTO t VALUES (1, 0, RPAD(TO_CLOB('a'), 5000, 'loaded'), 'small', HEXTORAW('01')), (2, 0, EMPTY_CLOB(), NULL, NULL)
-- step
INSERT INTO t VALUES (3, 0, RPAD(TO_CLOB('b'), 9000, 'it''s é'), RPAD(TO_CLOB('c'), 3000, 'ü'), HEXTORAW('0203')), (4, 0, 'inline', NULL, NULL), (5, 0, EMPTY_CLOB(), NULL, NULL)
-- The log has none of these rows' LOBs.
UPDATE t SET n = 1
UPDATE t SET id = 11 WHERE id = 1
-- step
UPDATE t SET c = RPAD(TO_CLOB('d'), 2500, 'shorter'), n = 2 WHERE id = 3
UPDATE t SET nc = NULL WHERE id = 11
DECLARE l CLOB; BEGIN SELECT c INTO l FROM t WHERE id = 11 FOR UPDATE; DBMS_LOB.WRITEAPPEND(l, 4, 'tail'); END;
-- loads t: 1
