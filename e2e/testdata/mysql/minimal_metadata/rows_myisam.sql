-- Its changes end with a statement, where InnoDB's have an event of their own.
-- loads m: 1
CREATE TABLE m (id int PRIMARY KEY, v varchar(5)) ENGINE = MyISAM;
INSERT INTO m VALUES (1, 'a');
-- step
INSERT INTO m VALUES (2, 'b'), (3, 'c');
UPDATE m SET v = 'd' WHERE id < 3;
DELETE FROM m WHERE id = 1;
