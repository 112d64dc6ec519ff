-- Nothing in the table's shape shows that every value changed.
CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 1), (2, 2);
-- step
ALTER TABLE t ALTER v TYPE int USING v + 1;
