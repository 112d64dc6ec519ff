-- Savepoints and XA inside compressed transactions, and one too large to hold in memory.
-- loads t: 1
CREATE TABLE t (id int PRIMARY KEY, body longtext);
-- step
SET binlog_transaction_compression = ON;
BEGIN;
INSERT INTO t VALUES (1, repeat('a', 3000000)), (2, repeat('b', 3000000));
SAVEPOINT s;
DELETE FROM t WHERE id = 1;
ROLLBACK TO s;
UPDATE t SET body = left(body, 10);
COMMIT;
XA START 'compressed';
INSERT INTO t VALUES (3, repeat('c', 3000));
XA END 'compressed';
XA PREPARE 'compressed';
-- step
XA COMMIT 'compressed';
