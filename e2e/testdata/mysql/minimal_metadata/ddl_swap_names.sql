-- The clauses of one statement all name the old columns.
-- loads t: 1
CREATE TABLE t (id int PRIMARY KEY, a int, b int);
INSERT INTO t VALUES (1, 10, 20);
-- step
INSERT INTO t VALUES (2, 11, 21);
ALTER TABLE t CHANGE a b int, CHANGE b a int;
INSERT INTO t (id, a, b) VALUES (3, 22, 12);
ALTER TABLE t DROP a, ADD a int AFTER id;
INSERT INTO t (id, a, b) VALUES (4, 33, 13);
