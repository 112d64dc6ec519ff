-- Partitions have their own column order and replica identity.
CREATE TABLE t (id int PRIMARY KEY, n int, body text) PARTITION BY RANGE (id);
CREATE TABLE t1 (body text, n int, id int NOT NULL);
ALTER TABLE t ATTACH PARTITION t1 FOR VALUES FROM (0) TO (10);
CREATE TABLE t2 PARTITION OF t FOR VALUES FROM (10) TO (20);
ALTER TABLE t REPLICA IDENTITY FULL, ALTER body SET STORAGE EXTERNAL;
INSERT INTO t VALUES (1, 0, repeat('x', 9000)), (2, 0, repeat('y', 9000)), (11, 0, repeat('z', 9000));
-- step
UPDATE t SET id = 3 WHERE id = 1;
UPDATE t SET id = 12 WHERE id = 2;
UPDATE t SET n = 1;
