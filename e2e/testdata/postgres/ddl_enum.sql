-- A new label changes no row. A renamed one does, inside other types too.
-- loads grown: 1
CREATE TYPE size AS ENUM ('s');
CREATE TYPE mood AS ENUM ('sad', 'ok');
CREATE TYPE pair AS (m mood, n int);
CREATE TYPE point2 AS (x int);
CREATE TABLE grown (id int PRIMARY KEY, v size);
CREATE TABLE plain (id int PRIMARY KEY, v mood);
CREATE TABLE nested (id int PRIMARY KEY, v pair[]);
CREATE TABLE composite (id int PRIMARY KEY, v point2);
INSERT INTO plain VALUES (1, 'sad');
INSERT INTO nested VALUES (1, ARRAY[('sad', 1)::pair]);
INSERT INTO composite VALUES (1, ROW(1));
-- step
ALTER TYPE size ADD VALUE 'm';
INSERT INTO grown VALUES (1, 'm');
ALTER TYPE mood RENAME VALUE 'sad' TO 'blue';
ALTER TYPE point2 ADD ATTRIBUTE y int;
