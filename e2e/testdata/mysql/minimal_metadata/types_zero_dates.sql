-- Dates that are no day are null.
-- expect t: SELECT id, IF(id = 4, d, NULL) AS d, IF(id = 4, dt, NULL) AS dt, IF(id = 4, ts, NULL) AS ts FROM t
CREATE TABLE t (id int PRIMARY KEY, d date, dt datetime(3), ts timestamp NULL);
-- step
SET sql_mode = 'ALLOW_INVALID_DATES';
INSERT INTO t VALUES (1, '0000-00-00', '0000-00-00', '0000-00-00'), (2, '2020-00-05', '2020-05-00 01:00:00', NULL), (3, '2021-02-29', '2021-04-31', NULL), (4, '2020-02-29', '2020-01-31', '2020-01-31');
