-- Deletes by the old key must not outlive it.
CREATE TABLE t (id int PRIMARY KEY, code text NOT NULL, v int);
INSERT INTO t VALUES (1, 'a', 1), (2, 'b', 2);
-- step
UPDATE t SET v = 3;
-- step
ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (code);
ALTER TABLE t DROP id;
INSERT INTO t VALUES ('c', 4);
-- step
UPDATE t SET code = 'z' WHERE code = 'a';
