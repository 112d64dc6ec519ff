-- Two columns of one type trade names.
-- loads t: 1
CREATE TABLE t (id int PRIMARY KEY, a int, b int);
INSERT INTO t VALUES (1, 10, 100);
-- step
ALTER TABLE t RENAME a TO x;
ALTER TABLE t RENAME b TO a;
INSERT INTO t VALUES (2, 20, 200);
ALTER TABLE t RENAME x TO b;
INSERT INTO t VALUES (3, 30, 300);
