-- None of these touches an old row, so none costs a load.
-- loads t: 1
-- types t: long string decimal(14,2) string int
CREATE TABLE t (id int PRIMARY KEY, a varchar(5), b int, price numeric(8,2), c text);
INSERT INTO t VALUES (1, 'a', 1, 1.25, 'one');
-- step
ALTER TABLE t ADD d int;
INSERT INTO t VALUES (2, 'b', 2, 2.25, 'two', 2);
ALTER TABLE t RENAME a TO renamed;
UPDATE t SET d = 1 WHERE id = 1;
ALTER TABLE t DROP b;
INSERT INTO t VALUES (3, 'c', 3.25, 'three', 3);
ALTER TABLE t ALTER price TYPE numeric(14,2), ALTER renamed TYPE text;
INSERT INTO t VALUES (4, 'longer than five', 123456789012.25, 'four', 4);
CREATE INDEX ON t (d);
COMMENT ON TABLE t IS 'nothing';
ALTER TABLE t ALTER c SET DEFAULT 'later rows only', ALTER c SET NOT NULL;
-- step
VACUUM FULL t;
REINDEX TABLE CONCURRENTLY t;
