-- The key is what the log's old row carries.
-- types by_index: int string string
CREATE TABLE by_index (id int PRIMARY KEY, code text NOT NULL UNIQUE, v text);
ALTER TABLE by_index REPLICA IDENTITY USING INDEX by_index_code_key;
CREATE TABLE whole (id int PRIMARY KEY, v int, body text);
ALTER TABLE whole REPLICA IDENTITY FULL, ALTER body SET STORAGE EXTERNAL;
CREATE TABLE covering (id int, v int, PRIMARY KEY (id) INCLUDE (v));
INSERT INTO by_index VALUES (1, 'a', 'x'), (2, 'b', 'y'), (3, 'c', 'z');
INSERT INTO whole VALUES (1, NULL, repeat('x', 9000)), (2, 2, repeat('y', 9000)), (3, 3, NULL);
INSERT INTO covering VALUES (1, 1);
-- step
UPDATE by_index SET id = 10 WHERE id = 1;
UPDATE by_index SET code = 'bb' WHERE id = 2;
DELETE FROM by_index WHERE id = 3;
UPDATE whole SET v = 5 WHERE id = 1;
UPDATE whole SET id = 20 WHERE id = 2;
DELETE FROM whole WHERE id = 3;
UPDATE covering SET v = 2;
