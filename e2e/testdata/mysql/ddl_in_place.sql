-- None of these changes an old row, so none causes a reload.
-- loads t: 1
CREATE TABLE t (id int PRIMARY KEY, a smallint, b varchar(5), f float, p decimal(5,2), e enum('x','y'), s set('x','y'), d datetime, body tinytext);
INSERT INTO t VALUES (1, -1, 'b', 1.1, 1.25, 'y', 'x,y', '2020-01-01 01:02:03', 'body');
-- step
ALTER TABLE t ADD first_one int FIRST, ADD COLUMN mid varchar(9) CHARACTER SET latin1 DEFAULT NULL COMMENT 'a, b' AFTER a, ADD (x date, y blob);
INSERT INTO t (id, first_one, mid, x, y) VALUES (2, 2, 'é', '2020-02-02', x'00ff');
ALTER TABLE t MODIFY a bigint, MODIFY b varchar(300), MODIFY f double, MODIFY p decimal(20,2), MODIFY id bigint NOT NULL;
INSERT INTO t (id, a, b, f, p) VALUES (5000000000, 5000000000, repeat('b', 300), 1.1, 123456789012.25);
-- step
ALTER TABLE t MODIFY e enum('x','y','it''s'), MODIFY s set('x','y','z'), MODIFY d datetime(3), MODIFY body mediumtext;
INSERT INTO t (id, e, s, d, body) VALUES (4, 'it''s', 'x,z', '2020-01-01 01:02:03.456', repeat('c', 70000));
ALTER TABLE t CHANGE b `new b` varchar(300) FIRST, DROP first_one, MODIFY p decimal(20,2) AFTER id;
UPDATE t SET a = 7 WHERE id = 1;
