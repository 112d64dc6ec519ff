-- Rows that differ only in their key pass through each other's keys.
CREATE TABLE t (id int PRIMARY KEY DEFERRABLE INITIALLY DEFERRED, v text);
ALTER TABLE t REPLICA IDENTITY FULL;
INSERT INTO t VALUES (1, 'same'), (2, 'same'), (3, 'other'), (4, NULL);
-- step
UPDATE t SET id = id + 1;
BEGIN;
INSERT INTO t VALUES (4, 'passing');
UPDATE t SET v = 'changed' WHERE v = 'other';
DELETE FROM t WHERE v = 'passing';
UPDATE t SET id = 7 - id;
COMMIT;
