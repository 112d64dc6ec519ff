-- A rebuilt copy takes the table's name, and another table is made anew.
CREATE TABLE t (id int PRIMARY KEY, v int);
CREATE TABLE u (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 1);
INSERT INTO u VALUES (1, 1);
-- step
CREATE TABLE t_new (id int PRIMARY KEY, v int);
INSERT INTO t_new VALUES (2, 2);
ALTER TABLE t RENAME TO t_old;
ALTER TABLE t_new RENAME TO t;
DROP TABLE u;
CREATE TABLE u (code text PRIMARY KEY);
INSERT INTO u VALUES ('a');
