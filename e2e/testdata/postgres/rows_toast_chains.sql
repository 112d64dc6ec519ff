-- Omitted values follow rows that trade keys, in and across rounds, and a key can be omitted too.
CREATE TABLE t (id int PRIMARY KEY, a text, b int[], n int);
ALTER TABLE t ALTER a SET STORAGE EXTERNAL, ALTER b SET STORAGE EXTERNAL;
CREATE TABLE long_key (k text PRIMARY KEY, n int);
ALTER TABLE long_key ALTER k SET STORAGE EXTERNAL;
INSERT INTO t SELECT i, repeat(i::text, 9000), array_fill(i, ARRAY[3000]) || NULL::int, 0 FROM generate_series(1, 3) i;
INSERT INTO long_key VALUES (repeat('k', 2500), 0);
-- step
UPDATE t SET id = 9 WHERE id = 1;
UPDATE t SET id = 1 WHERE id = 2;
UPDATE t SET id = 2, a = repeat('n', 9000) WHERE id = 9;
UPDATE long_key SET n = 1;
-- step
UPDATE t SET n = 1;
DELETE FROM t WHERE id = 3;
INSERT INTO t VALUES (3, repeat('fresh', 2000), '{}', 0);
UPDATE t SET id = 4 WHERE id = 3;
