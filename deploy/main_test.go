//go:build trino

package deploy

import (
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"lakefeed/testenv"
)

// patience bounds every wait. It is long because it only ever ends a failing test.
const patience = 2 * time.Minute

func TestMain(m *testing.M) {
	testenv.Isolate()
	os.Setenv("CGO_ENABLED", "0")
	os.Exit(m.Run())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("no %q in:\n%s", part, got)
		}
	}
}

// eventually polls until check returns nil, and fails with its last error.
func eventually(t *testing.T, check func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatalf("after %s: %v", patience, err)
		}
		time.Sleep(200 * time.Millisecond)
	}
}

// tool returns a command of a development tool.
func tool(t *testing.T, name string, args ...string) *exec.Cmd {
	t.Helper()
	path, err := testenv.Tool(t.Context(), name)
	must(t, err)
	return exec.CommandContext(t.Context(), path, args...)
}

// output runs a command that must succeed, and returns its standard output.
func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, stdout, &stderr)
	}
	return string(stdout)
}

func startPostgres(t *testing.T) *testenv.Postgres {
	t.Helper()
	postgres, err := testenv.StartPostgres(t.Context(), testenv.PostgresOptions{})
	must(t, err)
	t.Cleanup(postgres.Stop)
	return postgres
}

// database is a PostgreSQL database that lasts as long as its server.
type database struct {
	url  string
	conn *pgx.Conn
}

func newDatabase(t *testing.T, postgres *testenv.Postgres, name string) database {
	t.Helper()
	url, err := postgres.CreateDatabase(t.Context(), name)
	must(t, err)
	conn, err := pgx.Connect(t.Context(), url)
	must(t, err)
	t.Cleanup(func() { conn.Close(t.Context()) })
	return database{url, conn}
}

func (d database) exec(t *testing.T, sql string) {
	t.Helper()
	_, err := d.conn.Exec(t.Context(), sql)
	must(t, err)
}

func (d database) slots(t *testing.T) []string {
	t.Helper()
	var names []string
	must(t, d.conn.QueryRow(t.Context(),
		"SELECT array_agg(slot_name::text ORDER BY slot_name) FROM pg_replication_slots WHERE database = current_database()").Scan(&names))
	return names
}
