-- The log's description of the table is the same before and after.
CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 1);
-- step
INSERT INTO t VALUES (2, 2);
ALTER TABLE t DROP v;
ALTER TABLE t ADD v int;
INSERT INTO t VALUES (3, 3);
