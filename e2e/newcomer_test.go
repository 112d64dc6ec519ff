package e2e

import (
	"net/url"
	"strings"
	"testing"

	"lakefeed/testenv"
)

// Each mistake is met with its cause and its fix, by check and by run alike.
func TestMistakesOfANewUser(t *testing.T) {
	t.Parallel()
	wantAdvice := func(p *pipeline, texts ...string) {
		t.Helper()
		p.launch("check").exits(1, texts...)
		p.launch("run").exits(1, texts...)
	}
	withUser := func(address string, user *url.Userinfo) string {
		u, err := url.Parse(address)
		must(t, err)
		u.User = user
		return "source.url: " + u.String()
	}
	const table, wrongLogin = "CREATE TABLE t (id int PRIMARY KEY)", "fix: check the host, database, user, password"

	db := postgresDatabase(t, ownPostgres(t, testenv.PostgresOptions{Settings: []string{"wal_level=replica"}}))
	db.exec(table, "CREATE ROLE app LOGIN PASSWORD 'right'")
	wantAdvice(onDisk(db, withUser(db.url, url.UserPassword("app", "wrong"))), "password authentication failed", wrongLogin)
	wantAdvice(onMinIO(db, withUser(db.url, url.UserPassword("app", "right")), "lake.warehouse: s3://absent", "source.tables: [t, typo]"),
		"wal_level is replica", "ALTER SYSTEM SET wal_level = logical", "may not replicate", `ALTER ROLE "app" REPLICATION`, "may not read it", "GRANT SELECT ON",
		"NoSuchBucket", "bucket of lake.warehouse exists", `"typo" matches no table`, "write schema.table")
	for _, catalog := range []string{"postgres://app@127.0.0.1:1/iceberg", "http://127.0.0.1:1"} {
		wantAdvice(onDisk(db, "lake.catalog: "+catalog), "catalog: ", "connection refused", "fix: check lake.catalog")
	}

	db = mariaDB.database(t, mariaDB.own(t, func(o *testenv.MySQLOptions) { o.Settings = []string{"skip-log-bin"} }))
	db.exec(table)
	wantAdvice(onDisk(db, "source.url: jdbc:"+strings.Replace(db.url, "mysql:", "mariadb:", 1)), "the binary log is off", "fix: put log_bin")
	wantAdvice(onDisk(db, withUser(db.url, url.UserPassword(db.schema, "wrong"))), "Access denied", wrongLogin)
}
