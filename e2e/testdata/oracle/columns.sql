-- The catalog knows none of the versions under which these rows were written.
CREATE TABLE t (id int PRIMARY KEY, a int, b varchar(10), c NUMBER(5,2), d int)
CREATE TABLE filled (id int PRIMARY KEY, v int)
INSERT INTO t VALUES (1, 1, 'one', 1.5, 1)
INSERT INTO filled VALUES (1, 1), (2, 2)
ALTER TABLE filled ADD (flag int DEFAULT 7)
ALTER TABLE filled ADD (must int DEFAULT 8 NOT NULL)
-- step
ALTER TABLE t SET UNUSED COLUMN a
INSERT INTO t VALUES (2, 'two', 2.5, 2)
ALTER TABLE t ADD (a DATE)
UPDATE t SET d = 20 WHERE id = 2
ALTER TABLE t DROP COLUMN b
INSERT INTO t VALUES (3, 3.5, 3, NULL)
ALTER TABLE t MODIFY (c NUMBER(10,2))
ALTER TABLE t MODIFY (d NUMBER(15))
INSERT INTO t VALUES (4, 12345678.25, 123456789012, NULL)
ALTER TABLE t RENAME COLUMN c TO b
-- These rows do not store the two defaults, so their redo has NULL for them.
UPDATE filled SET v = 0
-- types t: long decimal(10,2) long timestamp
-- loads t: 1
-- loads filled: 1
