-- These defaults rewrite the table, and leave no mark on the column.
CREATE TABLE t (id int PRIMARY KEY);
CREATE TABLE u (id int PRIMARY KEY);
INSERT INTO t VALUES (1), (2);
INSERT INTO u VALUES (1), (2);
-- step
ALTER TABLE t ADD token uuid DEFAULT gen_random_uuid();
ALTER TABLE u ADD n int GENERATED ALWAYS AS IDENTITY;
