-- Oracle checks a key when the statement ends, so rows pass through each other's keys.
CREATE TABLE shifted (id int PRIMARY KEY, v varchar(10), body CLOB)
CREATE TABLE swapped (a int, b varchar(5), v int, CONSTRAINT swapped_key PRIMARY KEY (b, a))
CREATE TABLE indexed (code RAW(4) NOT NULL, v int)
CREATE UNIQUE INDEX indexed_code ON indexed (code)
INSERT INTO shifted VALUES (1, 'a', 'first'), (2, 'b', 'second'), (3, 'c', 'third')
INSERT INTO swapped VALUES (1, 'x', 1), (2, 'x', 2), (3, 'x', 3), (1, 'y', 4)
INSERT INTO indexed VALUES (HEXTORAW('00'), 1)
-- step
UPDATE shifted SET id = id + 1
UPDATE swapped SET a = 4 - a
UPDATE indexed SET code = HEXTORAW('ff00')
-- step
UPDATE shifted SET id = id - 1
-- loads shifted: 1
-- loads swapped: 1
-- loads indexed: 1
