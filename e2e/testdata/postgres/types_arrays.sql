-- Arrays of every kind of item, with the text that needs quoting.
-- types t: long list list list list list list list list list string list
CREATE DOMAIN labels AS varchar(9)[];
CREATE TABLE t (id int PRIMARY KEY, s text[], i int[], n numeric(20,3)[], f float8[], b boolean[], d date[], tz timestamptz[], raw bytea[], boxes box[], grid int[][], l labels);
INSERT INTO t VALUES (1, ARRAY['NULL', NULL, '', ' a ', 'q"b\', '{x}', 'é'], '[0:2]={1,NULL,-3}', '{-1.5,NULL}', '{NaN,-0,1e300}', '{t,f,NULL}', '{"0044-03-15 BC"}', '{"2024-01-01 00:00:00.25+01"}', ARRAY['\x00ff'::bytea, ''], '{(1,1),(0,0);(2,2),(1,1)}', '{{1,2},{3,4}}', '{a}');
INSERT INTO t (id, s, i) VALUES (2, '{}', '{NULL}');
-- step
INSERT INTO t SELECT id + 2, s, i, n, f, b, d, tz, raw, boxes, grid, l FROM t;
