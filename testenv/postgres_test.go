package testenv

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

func startPostgres(t *testing.T, opts PostgresOptions) *Postgres {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel() // the server must outlive its start-up context
	began := time.Now()
	p, err := StartPostgres(ctx, opts)
	must(t, err)
	t.Cleanup(p.Stop)
	t.Logf("PostgreSQL from %s started in %s", p.bin, time.Since(began))
	return p
}

// awaitValue waits until a query for one text value returns want.
func awaitValue(t *testing.T, url, sql, want string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	must(t, poll(ctx, func(ctx context.Context) error {
		conn, err := pgx.Connect(ctx, url)
		if err != nil {
			return err
		}
		defer conn.Close(ctx)
		var got string
		if err = conn.QueryRow(ctx, sql).Scan(&got); err == nil && got != want {
			return fmt.Errorf("%s: got %q, want %q", sql, got, want)
		}
		return err
	}))
}

func TestPostgres(t *testing.T) {
	ctx := t.Context()
	p := startPostgres(t, PostgresOptions{Settings: []string{"max_connections=50", "work_mem=5MB", `app.note=it's a\b=c`}})
	url, err := p.CreateDatabase(ctx, "Odd name")
	must(t, err)

	awaitValue(t, url, "SELECT current_database()", "Odd name")
	awaitValue(t, url, "SHOW server_encoding", "UTF8")
	awaitValue(t, url, "SHOW max_connections", "50")
	awaitValue(t, url, "SHOW app.note", `it's a\b=c`)
	must(t, execPostgres(ctx, url, "SELECT pg_create_logical_replication_slot('slot', 'pgoutput')"))
	wantError(t, execPostgres(ctx, strings.Replace(url, p.password, "wrong", 1), "SELECT 1"), "password authentication failed")

	must(t, execPostgres(ctx, url, "ALTER SYSTEM SET work_mem = '6MB'"))
	must(t, execPostgres(ctx, url, "SELECT pg_reload_conf()"))
	awaitValue(t, url, "SHOW work_mem", "6MB")

	p.Stop()
	if state := p.server.process.cmd.ProcessState; !state.Exited() {
		t.Errorf("the server did not shut down by itself: %s", state)
	}
	if _, err := os.Stat(p.server.dir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the data outlived Stop: %v", err)
	}
}

func TestPostgresTLSRefusesPlainConnections(t *testing.T) {
	p := startPostgres(t, PostgresOptions{TLS: true})
	url := p.URL("postgres")
	awaitValue(t, url, "SELECT ssl::text FROM pg_stat_ssl WHERE pid = pg_backend_pid()", "true")
	base, _, _ := strings.Cut(url, "?")
	wantError(t, execPostgres(t.Context(), base+"?sslmode=disable", "SELECT 1"), "no pg_hba.conf entry")
}

func TestPostgresStandbyFollows(t *testing.T) {
	for _, tls := range []bool{false, true} {
		t.Run(fmt.Sprint("TLS=", tls), func(t *testing.T) {
			primary := startPostgres(t, PostgresOptions{TLS: tls})
			standby, err := primary.StartStandby(t.Context())
			must(t, err)
			defer standby.Stop()

			must(t, execPostgres(t.Context(), primary.URL("postgres"), "CREATE TABLE notes AS SELECT 'streamed' AS note"))
			awaitValue(t, standby.URL("postgres"), "SELECT note FROM notes", "streamed")
			wantError(t, execPostgres(t.Context(), standby.URL("postgres"), "DELETE FROM notes"), "read-only")
		})
	}
}

func TestPostgresBadSettings(t *testing.T) {
	_, err := StartPostgres(t.Context(), PostgresOptions{Settings: []string{"no_such_setting=1"}})
	wantError(t, err, "the process ended", `unrecognized configuration parameter "no_such_setting"`)
	_, err = StartPostgres(t.Context(), PostgresOptions{Settings: []string{"fsync"}})
	wantError(t, err, "not name=value")
}
