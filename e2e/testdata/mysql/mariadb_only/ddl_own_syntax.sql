-- MariaDB's own forms, and the column that it logs for a long unique index.
-- loads t: 1
-- loads long_unique: 1
CREATE TABLE t (id int PRIMARY KEY, v int);
CREATE TABLE u (id int PRIMARY KEY);
CREATE TABLE long_unique (id int PRIMARY KEY, body text, UNIQUE (body));
INSERT INTO t VALUES (1, 1);
INSERT INTO u VALUES (1);
-- step
ALTER ONLINE TABLE IF EXISTS t WAIT 5 ADD COLUMN IF NOT EXISTS v int DEFAULT 3, ADD COLUMN IF NOT EXISTS doc json, DROP COLUMN IF EXISTS nothing;
SET STATEMENT max_statement_time = 60 FOR ALTER TABLE t ADD u uuid;
SET binlog_alter_two_phase = ON;
ALTER TABLE t ADD later int, ALGORITHM = COPY;
INSERT INTO t VALUES (2, 2, '[]', uuid(), 2);
CREATE SEQUENCE numbers;
INSERT INTO long_unique VALUES (nextval(numbers), 'one');
CREATE OR REPLACE TABLE u (id int PRIMARY KEY);
