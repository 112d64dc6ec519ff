-- Each row is loaded, streamed as text, and streamed as stored bytes after the ALTER.
CREATE TABLE n (id NUMBER(5) PRIMARY KEY, small NUMBER(9), big NUMBER(18), whole INTEGER, money NUMBER(12,2), wide NUMBER(38,10), hundreds NUMBER(5,-2), tiny NUMBER(2,5), free NUMBER, f BINARY_FLOAT, d BINARY_DOUBLE)
CREATE TABLE t (id NUMBER(5) PRIMARY KEY, day DATE, at TIMESTAMP, second TIMESTAMP(0), zoned TIMESTAMP WITH TIME ZONE, here TIMESTAMP WITH LOCAL TIME ZONE, months INTERVAL YEAR(2) TO MONTH, span INTERVAL DAY(2) TO SECOND(9))
CREATE TABLE s (id NUMBER(5) PRIMARY KEY, v VARCHAR2(4000), c CHAR(5), nv NVARCHAR2(50), nc NCHAR(3), r RAW(20))
-- step
INSERT INTO n VALUES (1, -999999999, 999999999999999999, -12345, '-0.05', '1234567890123456789012345678.0123456789', 1234500, '0.00012', '1.0000000000000000000000000000000000001E+50', 0.1, TO_BINARY_DOUBLE('-1.7976931348623157E308')), (2, 0, 0, 0, 0, 0, 0, 0, '-0.5', NULL, TO_BINARY_DOUBLE('Inf'))
INSERT INTO t VALUES (1, TO_DATE('-0044-03-15 11:30:59', 'SYYYY-MM-DD HH24:MI:SS'), TO_TIMESTAMP('2024-03-31 02:30:00.123456', 'YYYY-MM-DD HH24:MI:SS.FF'), TO_TIMESTAMP('9999-12-31 23:59:59', 'YYYY-MM-DD HH24:MI:SS'), TO_TIMESTAMP_TZ('2024-01-01 00:15:00.5 -09:30', 'YYYY-MM-DD HH24:MI:SS.FF TZH:TZM'), TO_TIMESTAMP_TZ('1969-12-31 23:59:59.999999 +05:45', 'YYYY-MM-DD HH24:MI:SS.FF TZH:TZM'), TO_YMINTERVAL('-01-11'), TO_DSINTERVAL('-00 00:00:01.000000001'))
INSERT INTO s VALUES (1, 'it''s '' and "B" IS NULL; -- é 😀', 'ab', UNISTR('12345678\D83D\DE00 \\ || '''), 'ü', HEXTORAW('00ff00')), (2, '', NULL, NULL, NULL, NULL), (3, RPAD('é', 2000, 'é'''), NULL, NULL, NULL, NULL)
-- step
INSERT INTO n SELECT id + 10, small, big, whole, money, wide, hundreds, tiny, free, f, d FROM n
INSERT INTO t SELECT id + 10, day, at, second, zoned, here, months, span FROM t
INSERT INTO s SELECT id + 10, v, c, nv, nc, r FROM s
ALTER TABLE n LOGGING
ALTER TABLE t LOGGING
ALTER TABLE s LOGGING
-- types n: long int long decimal(38,0) decimal(12,2) decimal(38,10) int decimal(5,5) string float double
-- types t: long timestamp timestamp timestamp timestamptz timestamptz string string
-- types s: long string string string string binary
-- loads n: 1
-- loads t: 1
-- loads s: 1
