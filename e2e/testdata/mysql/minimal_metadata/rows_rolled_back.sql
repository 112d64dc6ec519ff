-- Its rows stay when the transaction around them is rolled back, and make the server log what was undone.
-- loads t: 1
-- loads m: 1
CREATE TABLE t (id int PRIMARY KEY, v int);
CREATE TABLE m (id int PRIMARY KEY, v varchar(5)) ENGINE = MyISAM;
-- step
INSERT INTO m VALUES (1, 'a');
BEGIN;
INSERT INTO t VALUES (1, 1);
SAVEPOINT `a b`;
INSERT INTO t VALUES (2, 2);
SAVEPOINT inner_one;
INSERT INTO m VALUES (2, 'b');
INSERT INTO t VALUES (3, 3);
ROLLBACK TO `A B`;
INSERT INTO t VALUES (4, 4);
COMMIT;
BEGIN;
INSERT INTO t VALUES (5, 5);
UPDATE m SET v = 'c';
CREATE TEMPORARY TABLE scratch (id int);
ROLLBACK;
BEGIN;
SAVEPOINT at_once;
INSERT INTO t VALUES (6, 6);
DELETE FROM m WHERE id = 1;
ROLLBACK TO at_once;
INSERT INTO t VALUES (7, 7);
COMMIT;
