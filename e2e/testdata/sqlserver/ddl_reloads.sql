-- Each table's old rows change with no change rows.
-- loads gap: 2
-- loads retyped: 2
-- loads emptied: 2
CREATE TABLE gap (id int PRIMARY KEY);
CREATE TABLE retyped (id int PRIMARY KEY, price decimal(8,2));
CREATE TABLE emptied (id int PRIMARY KEY);
EXEC sys.sp_cdc_enable_table @source_schema = N'{schema}', @source_name = N'gap', @role_name = NULL;
EXEC sys.sp_cdc_enable_table @source_schema = N'{schema}', @source_name = N'retyped', @role_name = NULL;
EXEC sys.sp_cdc_enable_table @source_schema = N'{schema}', @source_name = N'emptied', @role_name = NULL;
INSERT INTO gap VALUES (1), (2);
INSERT INTO retyped VALUES (1, 1.25);
INSERT INTO emptied VALUES (1);
-- step
ALTER TABLE gap ADD added int;
UPDATE gap SET added = 1 WHERE id = 1;
EXEC sys.sp_cdc_enable_table @source_schema = N'{schema}', @source_name = N'gap', @role_name = NULL, @capture_instance = N'second';
ALTER TABLE retyped ALTER COLUMN price decimal(8,0);
ALTER TABLE retyped ALTER COLUMN price decimal(8,2);
EXEC sys.sp_cdc_disable_table @source_schema = N'{schema}', @source_name = N'emptied', @capture_instance = N'all';
TRUNCATE TABLE emptied;
INSERT INTO emptied VALUES (2);
EXEC sys.sp_cdc_enable_table @source_schema = N'{schema}', @source_name = N'emptied', @role_name = NULL;
