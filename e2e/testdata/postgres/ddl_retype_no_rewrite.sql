-- The stored bytes stay, and their text or their lake type does not.
CREATE TABLE t (id int PRIMARY KEY, net cidr);
CREATE TABLE u (id int PRIMARY KEY, n numeric(5,2));
INSERT INTO t VALUES (1, '10.0.0.1/32');
INSERT INTO u VALUES (1, 1.50);
-- step
ALTER TABLE t ALTER net TYPE inet;
ALTER TABLE u ALTER n TYPE numeric;
