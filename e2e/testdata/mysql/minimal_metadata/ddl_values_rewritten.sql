-- Each of these changes old values with no row event.
-- loads t: 6
CREATE TABLE t (id int PRIMARY KEY, n int, p decimal(6,3), s varchar(9), k binary(2), span time(3));
INSERT INTO t VALUES (1, NULL, 1.235, 'long  ', 'ab', '01:00:00.6'), (2, 300, 2, 'é', 'c', NULL);
-- step
SET sql_mode = '';
ALTER TABLE t MODIFY n int NOT NULL;
-- step
ALTER TABLE t MODIFY n tinyint NOT NULL;
-- step
ALTER TABLE t MODIFY s char(9);
-- step
ALTER TABLE t MODIFY k binary(3);
-- step
ALTER TABLE t MODIFY p decimal(6,1), MODIFY span time;
