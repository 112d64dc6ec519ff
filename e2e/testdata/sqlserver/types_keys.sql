-- Keys that differ by 100 ns stay apart, and a key whose case changes moves its row.
-- types ticks: string int
-- loads names: 1
CREATE TABLE ticks (at datetime2 PRIMARY KEY, n int);
CREATE TABLE names (name varchar(9) NOT NULL, part uniqueidentifier NOT NULL, n int, PRIMARY KEY (part, name));
EXEC sys.sp_cdc_enable_table @source_schema = N'{schema}', @source_name = N'ticks', @role_name = NULL;
EXEC sys.sp_cdc_enable_table @source_schema = N'{schema}', @source_name = N'names', @role_name = NULL;
INSERT INTO ticks VALUES ('2024-01-01T00:00:00.0000001', 1), ('2024-01-01T00:00:00.0000002', 2);
INSERT INTO names VALUES ('a-b', '00000001-0000-0000-0000-000000000002', 1), ('ab', '00000002-0000-0000-0000-000000000001', 2);
-- step
DELETE FROM ticks WHERE n = 1;
INSERT INTO ticks VALUES ('2024-01-01T00:00:00.0000003', 3);
UPDATE names SET name = 'AB' WHERE n = 2;
