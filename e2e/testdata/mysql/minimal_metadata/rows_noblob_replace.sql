-- The large column goes back to its default.
CREATE TABLE t (id int PRIMARY KEY, n int, note text);
INSERT INTO t VALUES (1, 1, 'one');
-- step
SET binlog_row_image = NOBLOB;
REPLACE INTO t (id, n) VALUES (1, 4);
