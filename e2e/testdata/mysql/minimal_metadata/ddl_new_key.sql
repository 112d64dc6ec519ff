-- The first key is a unique index that stands in for a primary key.
CREATE TABLE t (a int NOT NULL, b int NOT NULL, UNIQUE KEY only_a (a));
INSERT INTO t VALUES (1, 1), (2, 2);
-- step
UPDATE t SET a = 3 WHERE a = 2;
-- step
ALTER TABLE t DROP INDEX only_a, ADD PRIMARY KEY (b, a);
INSERT INTO t VALUES (1, 2);
