-- Prepares a throwaway Oracle 23 database for the conformance suite. Run it as
-- SYSDBA in CDB$ROOT. Its user may do anything: docs/oracle.md has the rights
-- that lakefeed itself needs. Run again, some statements fail and harm nothing.
SHUTDOWN IMMEDIATE
STARTUP MOUNT
ALTER DATABASE ARCHIVELOG;
ALTER DATABASE OPEN;
ALTER PLUGGABLE DATABASE ALL OPEN;
ALTER DATABASE FORCE LOGGING;
ALTER DATABASE ADD SUPPLEMENTAL LOG DATA;
ALTER DATABASE ADD SUPPLEMENTAL LOG DATA (ALL) COLUMNS;
CREATE USER c##lakefeed IDENTIFIED BY lakefeed CONTAINER = ALL;
GRANT DBA, SET CONTAINER, LOGMINING TO c##lakefeed CONTAINER = ALL;
