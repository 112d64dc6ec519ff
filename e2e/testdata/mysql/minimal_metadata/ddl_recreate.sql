-- The same name and columns, and none of the rows.
CREATE TABLE t (id int PRIMARY KEY, v int);
CREATE TABLE u (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 1);
INSERT INTO u VALUES (1, 1);
-- step
DROP TABLE IF EXISTS nothing, t;
CREATE TABLE t (id int PRIMARY KEY) SELECT id + 1 AS id, v FROM u;
-- step
ALTER TABLE u RENAME TO old;
CREATE TABLE u LIKE old;
INSERT INTO u VALUES (9, 9);
