-- One id for several transactions, one of them in a single phase.
-- loads t: 1
CREATE TABLE t (id int PRIMARY KEY, v int);
-- step
XA START 'reused', 'B', 7;
INSERT INTO t VALUES (1, 1);
XA END 'reused', 'B', 7;
XA PREPARE 'reused', 'B', 7;
XA ROLLBACK 'reused', 'B', 7;
XA START 'reused', 'B', 7;
INSERT INTO t VALUES (2, 2);
XA END 'reused', 'B', 7;
XA COMMIT 'reused', 'B', 7 ONE PHASE;
XA START 'reused', 'B', 7;
INSERT INTO t VALUES (3, 3);
XA END 'reused', 'B', 7;
XA PREPARE 'reused', 'B', 7;
XA COMMIT 'reused', 'B', 7;
