-- A generated column is left out until it becomes an ordinary one.
-- expect kept: SELECT id, v FROM kept
CREATE TABLE kept (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED, v int);
CREATE TABLE t (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED, v int);
INSERT INTO t (id, v) VALUES (1, 1);
INSERT INTO kept (id, v) VALUES (1, 1);
-- step
INSERT INTO kept (id, v) VALUES (2, 2);
ALTER TABLE t ALTER twice DROP EXPRESSION;
