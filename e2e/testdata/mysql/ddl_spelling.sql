-- The client's quotes, comments and character set decide what a statement says.
-- loads t: 1
CREATE TABLE t (id int PRIMARY KEY) DEFAULT CHARSET latin1;
INSERT INTO t VALUES (1);
-- step
ALTER TABLE t ADD inherited varchar(4) /*!50100 , ADD versioned int */ /*!999999 , ADD skipped int */ /* , ADD remark int */;
ALTER TABLE t ADD wide varchar(4), DEFAULT CHARACTER SET = utf8mb4;
SET sql_mode = 'ANSI_QUOTES,NO_BACKSLASH_ESCAPES';
ALTER TABLE "t" ADD "odd""one" enum('a\', 'b'), ADD stamp timestamp(2) NULL;
SET NAMES latin1;
ALTER TABLE t ADD `é` int;
SET NAMES utf8mb4;
INSERT INTO t VALUES (2, 'é', 1, '😀', 'a\', '2020-01-01 00:00:00.25', 3);
