-- The bytes of old rows change, and a letter that the new set lacks is lost.
CREATE TABLE t (id int PRIMARY KEY, s varchar(9)) DEFAULT CHARSET utf8mb4;
INSERT INTO t VALUES (1, 'é日');
-- step
SET sql_mode = '';
ALTER TABLE t CONVERT TO CHARACTER SET latin1;
INSERT INTO t VALUES (2, 'ü');
