-- A query for all columns leaves the invisible ones out, and the log has them.
-- expect t: SELECT id, v, twice, hidden, later, kept FROM t
CREATE TABLE t (id int PRIMARY KEY, v int, twice int AS (2 * v) VIRTUAL, hidden int INVISIBLE);
INSERT INTO t (id, v, hidden) VALUES (1, 1, 5);
-- step
ALTER TABLE t ADD later int INVISIBLE;
INSERT INTO t (id, v, hidden, later) VALUES (2, 2, 6, 7);
UPDATE t SET v = 10 WHERE id = 1;
-- step
ALTER TABLE t ADD kept int AS (v + 1) STORED;
-- step
UPDATE t SET v = 20 WHERE id = 2;
