-- The w of row 2 is the old v, not the w that the table has in the end.
CREATE TABLE t (id int PRIMARY KEY, v int);
-- step
ALTER TABLE t RENAME v TO w;
INSERT INTO t VALUES (2, 2);
ALTER TABLE t DROP w;
ALTER TABLE t ADD w int;
