-- A table that inherits is a table of its own.
-- expect parent: SELECT * FROM ONLY parent
CREATE TABLE parent (id int PRIMARY KEY, v int);
CREATE TABLE child (PRIMARY KEY (id)) INHERITS (parent);
INSERT INTO parent VALUES (1, 1);
INSERT INTO child VALUES (1, 2);
-- step
UPDATE parent SET v = v + 10;
