-- What an insert leaves out is the default, and what an update leaves out is unchanged.
-- loads t: 1
CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY, n int DEFAULT -7, p decimal(5,2) DEFAULT 1.5, s varchar(9) DEFAULT 'it''s', e enum('a','b') DEFAULT 'b', d datetime(1) DEFAULT '2020-01-02 03:04:05.6', note text, at timestamp DEFAULT CURRENT_TIMESTAMP);
INSERT INTO t (id, note) VALUES (1, 'one'), (2, 'two'), (3, 'three'), (4, 'four');
-- step
SET binlog_row_image = MINIMAL;
INSERT INTO t (note) VALUES ('five');
INSERT INTO t (id, n) VALUES (6, NULL);
UPDATE t SET id = 10 WHERE id = 1;
UPDATE t SET s = NULL WHERE id IN (2, 6, 10);
DELETE FROM t WHERE id = 3;
-- step
SET binlog_row_image = NOBLOB;
UPDATE t SET n = 1, id = id + 100;
INSERT INTO t (id) VALUES (7);
