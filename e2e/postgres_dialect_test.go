package e2e

import (
	"context"
	"database/sql"
	"fmt"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"lakefeed/testenv"
)

var sharedPostgres = shared(func(ctx context.Context) (*testenv.Postgres, error) {
	return testenv.StartPostgres(ctx, testenv.PostgresOptions{})
})

func postgresDialect() *dialect {
	return &dialect{
		cases:     "postgres",
		create:    func(t *testing.T) *database { return postgresDatabase(t, sharedPostgres(t)) },
		quote:     func(name string) string { return pgx.Identifier{name}.Sanitize() },
		canonical: postgresText,
		tables:    `SELECT relname FROM pg_class WHERE relnamespace = current_schema()::regnamespace AND relkind IN ('r', 'p') AND NOT relispartition`,
		position:  `SELECT pg_logical_emit_message(true, 'test', '')`,
		largeText: "text",
		omitLarge: "ALTER TABLE %s ALTER %s SET STORAGE EXTERNAL",
		widen:     "ALTER TABLE %s ALTER %s TYPE varchar(200)",
		retype:    "ALTER TABLE %s ALTER %s TYPE varchar(20)",
		disconnect: func(_ *testing.T, db *database) {
			db.exec(`SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'lakefeed'`)
		},
	}
}

func TestPostgres(t *testing.T) {
	t.Parallel()
	conformance(t, postgresDialect())
}

// ownPostgres starts a server for a test that would disturb the others.
func ownPostgres(t *testing.T, options testenv.PostgresOptions) *testenv.Postgres {
	t.Helper()
	server, err := testenv.StartPostgres(t.Context(), options)
	must(t, err)
	t.Cleanup(server.Stop)
	return server
}

// postgresDatabase makes a database with a schema of the same name. Its
// defaults print values unlike lakefeed wants them.
func postgresDatabase(t *testing.T, server *testenv.Postgres) *database {
	t.Helper()
	name := uniqueName()
	url, err := server.CreateDatabase(t.Context(), name)
	must(t, err)
	db := connectPostgres(t, url, name)
	db.exec("CREATE SCHEMA " + name)
	for _, setting := range []string{"search_path = " + name, "DateStyle = 'German'", "TimeZone = 'Asia/Kathmandu'",
		"IntervalStyle = 'iso_8601'", "bytea_output = 'escape'", "extra_float_digits = -3"} {
		db.exec("ALTER DATABASE " + name + " SET " + setting)
	}
	t.Cleanup(func() {
		// A server has only so many slots. This fails, harmlessly, if it is gone.
		_, _ = db.Exec(`SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE database = current_database() AND NOT active`)
	})
	return db
}

func connectPostgres(t *testing.T, url, schema string) *database {
	t.Helper()
	config, err := pgx.ParseConfig(url)
	must(t, err)
	config.DefaultQueryExecMode = pgx.QueryExecModeExec // no statement is cached across DDL
	config.RuntimeParams = map[string]string{"search_path": schema, "DateStyle": "ISO", "TimeZone": "UTC",
		"IntervalStyle": "postgres", "bytea_output": "hex", "extra_float_digits": "3"}
	db := &database{DB: stdlib.OpenDB(*config), t: t, dialect: postgresDialect(), url: url, schema: schema}
	t.Cleanup(func() { _ = db.Close() })
	return db
}

// begin opens a transaction that has run the statements.
func (db *database) begin(statements ...string) *sql.Tx {
	db.t.Helper()
	tx, err := db.Begin()
	must(db.t, err)
	db.t.Cleanup(func() { _ = tx.Rollback() })
	for _, s := range statements {
		_, err := tx.Exec(s)
		must(db.t, err)
	}
	return tx
}

func postgresText(value string, as iceberg.Type) string {
	format := "%s::text"
	switch as.Type() {
	case "list":
		item := postgresText("x", as.(*iceberg.ListType).Element)
		return fmt.Sprintf("CASE WHEN %[1]s IS NOT NULL THEN '[' || array_to_string(ARRAY(SELECT %[2]s FROM unnest(%[1]s) x), '%[3]s', '%[4]s') || ']' END",
			value, item, itemSeparator, nullText)
	case "boolean":
		format = "%s::int::text"
	case "date":
		format = "(%s - DATE '1970-01-01')::text"
	case "timestamp", "timestamptz":
		format = "(extract(epoch FROM %s) * 1000000)::bigint::text"
	case "binary":
		format = "encode(%s, 'hex')"
	case "string": // as the type prints itself, which a cast to text may not
		format = "CASE WHEN num_nulls(%[1]s) = 0 THEN concat(%[1]s) END"
	}
	return fmt.Sprintf(format, value)
}
