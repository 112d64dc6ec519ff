# Real servers for the conformance suite: see docs/sqlserver.md and docs/oracle.md.
# They are for tests only, listen on loopback, and keep nothing once they are removed.
# Starting one accepts its vendor's licence.
name: lakefeed-test

services:
  sqlserver:
    image: mcr.microsoft.com/mssql/server:2022-latest
    environment:
      ACCEPT_EULA: "Y"
      MSSQL_PID: Developer
      MSSQL_SA_PASSWORD: Lakefeed-test-1
      MSSQL_AGENT_ENABLED: "true" # it runs the capture job
    ports: ["127.0.0.1:1433:1433"]
    healthcheck:
      test: /opt/mssql-tools18/bin/sqlcmd -C -b -U sa -P "$$MSSQL_SA_PASSWORD" -Q "SELECT 1"
      interval: 5s
      retries: 36

  oracle:
    image: container-registry.oracle.com/database/free:latest
    environment:
      ORACLE_PWD: Lakefeed_test_1
    ports: ["127.0.0.1:1521:1521"]
    volumes:
      - ./oracle-setup.sql:/opt/oracle/scripts/startup/oracle-setup.sql:ro
