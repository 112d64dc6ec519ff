-- A default that cannot be derived costs a reload.
CREATE TABLE t (id int PRIMARY KEY, f float DEFAULT 1.2345678, b bit(3) DEFAULT b'101');
-- step
SET binlog_row_image = MINIMAL;
INSERT INTO t (id) VALUES (1);
