-- A REPLACE is logged as an update, and the columns that it does not name are not unchanged.
CREATE TABLE t (id int PRIMARY KEY, n int, note text);
INSERT INTO t VALUES (1, 1, 'one'), (2, 2, 'two');
-- step
SET binlog_row_image = MINIMAL;
/* why */ REPLACE INTO t (id, n) VALUES (1, 4);
