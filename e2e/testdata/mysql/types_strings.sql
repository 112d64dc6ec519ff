-- Character sets, padding, lengths of one to four bytes, labels and shapes.
-- loads t: 1
CREATE TABLE t (id int PRIMARY KEY, a char(255) CHARSET utf8mb4, b char(3) CHARSET ucs2, c varchar(5) CHARSET utf16, d varchar(5) CHARSET utf16le, e char(5) CHARSET utf32, f text CHARSET sjis, g tinytext CHARSET gbk, h mediumtext CHARSET koi8r, i longtext CHARSET utf8mb3, j binary(3), k varbinary(300), l tinyblob, m longblob, n enum('', 'é', 'a,b', 'c\\d') CHARSET latin1, o set('a','b','c','d','e','f','g','h','i'), p geometry, q point);
-- step
INSERT INTO t VALUES (1, concat(repeat('😀', 250), '  '), 'é ', '😀é', '😀é', '😀 ', '日本語\\~ｱ', '中文', 'привет', 'é', x'0100', repeat(x'00', 300), x'', repeat(x'ff', 70000), 'é', 'a,i', ST_GeomFromText('POLYGON((0 0,1 0,1 1,0 0))'), ST_GeomFromText('POINT(1 2)'));
INSERT INTO t VALUES (2, '', '', '', '', '', '', '', '', '', '', '', '', '', '', '', NULL, NULL);
INSERT INTO t (id, a, n) VALUES (3, 'a\0b', 'c\\d'), (4, ' x', 'a,b');
