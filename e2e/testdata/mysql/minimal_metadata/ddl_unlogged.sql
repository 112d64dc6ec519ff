-- DDL that was kept out of the log causes a reload.
-- loads t: 2
CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 1);
-- step
SET sql_log_bin = 0;
ALTER TABLE t MODIFY v float;
SET sql_log_bin = 1;
INSERT INTO t VALUES (2, 2.5);
