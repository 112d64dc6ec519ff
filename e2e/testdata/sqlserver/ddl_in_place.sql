-- None of these touches an old row, so none costs a load.
-- loads t: 1
-- types t: long string long decimal(14,2) int
CREATE TABLE t (id int PRIMARY KEY, a varchar(5), gone int, n smallint, price decimal(8,2));
EXEC sys.sp_cdc_enable_table @source_schema = N'{schema}', @source_name = N't', @role_name = NULL, @capture_instance = N'first';
INSERT INTO t VALUES (1, 'a', 1, 1, 1.25), (2, 'b', 2, 2, 2.25);
-- step
UPDATE t SET gone = 5;
ALTER TABLE t DROP COLUMN gone;
ALTER TABLE t ALTER COLUMN a nvarchar(max);
ALTER TABLE t ALTER COLUMN n bigint;
ALTER TABLE t ALTER COLUMN price numeric(14, 2);
INSERT INTO t VALUES (3, N'longer than five', 5000000000, '123456789012.25');
ALTER TABLE t ADD added int;
UPDATE t SET n = 0 WHERE id = 1;
EXEC sys.sp_cdc_enable_table @source_schema = N'{schema}', @source_name = N't', @role_name = NULL, @capture_instance = N'second';
UPDATE t SET added = 2 WHERE id = 2;
-- step
EXEC sys.sp_cdc_disable_table @source_schema = N'{schema}', @source_name = N't', @capture_instance = N'first';
INSERT INTO t VALUES (4, 'd', 4, 4, 4);
