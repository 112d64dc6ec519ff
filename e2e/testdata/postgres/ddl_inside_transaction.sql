-- One transaction writes rows of three shapes, and omits a value across them.
-- loads t: 1
CREATE TABLE t (id int PRIMARY KEY, v int, body text);
ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
INSERT INTO t VALUES (1, 1, repeat('x', 9000));
-- step
BEGIN;
INSERT INTO t VALUES (2, 2, repeat('y', 9000));
ALTER TABLE t ADD w int;
UPDATE t SET w = id;
ALTER TABLE t RENAME body TO content;
UPDATE t SET id = id + 10;
COMMIT;
