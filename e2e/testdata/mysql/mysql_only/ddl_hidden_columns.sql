-- An index on an expression adds a column that no query shows, and the server can add a key that few do.
-- loads t: 1
-- expect keyed: SELECT my_row_id, v FROM keyed
CREATE TABLE t (id int PRIMARY KEY, v int);
SET sql_generate_invisible_primary_key = ON;
CREATE TABLE keyed (v int);
INSERT INTO t VALUES (1, 1);
-- step
ALTER TABLE t ADD INDEX doubled ((2 * v)), ALTER v SET VISIBLE;
INSERT INTO t VALUES (2, 2);
ALTER TABLE t ADD w int, ALGORITHM = COPY;
UPDATE t SET w = 3;
INSERT INTO keyed VALUES (1), (1);
