-- A truncate takes its place among the rows.
-- loads t: 1
CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 1), (2, 2);
-- step
INSERT INTO t VALUES (3, 3);
/* why */ truncate table `t`;
INSERT INTO t VALUES (2, 4);
