package oracle

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"lakefeed/buffer"
	"lakefeed/capture"
	"lakefeed/checkpoint"
	modeled "lakefeed/testenv/model/oracle"
)

// database is a model server with one schema, APP, and a source on it.
type database struct {
	*modeled.Server
	t      *testing.T
	pool   *sql.DB
	app    *application
	source *source
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want an error with %q", err, text)
	}
}

func wantStale(t *testing.T, err error, text string) {
	t.Helper()
	if _, ok := errors.AsType[*capture.StaleError](err); !ok {
		t.Fatalf("got %v, want a reload because of %q", err, text)
	}
	wantError(t, err, text)
}

func wantLines(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got\n%.3000s\nwant\n%.3000s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func start(t *testing.T, options modeled.Options, statements ...string) *database {
	t.Helper()
	t.Parallel()
	server, err := modeled.Start(options)
	must(t, err)
	t.Cleanup(server.Stop)
	db := &database{Server: server, t: t, pool: sql.OpenDB(modeled.Connector(server.URL("system")))}
	t.Cleanup(func() { _ = db.pool.Close() })
	_, err = db.pool.Exec("CREATE USER app NO AUTHENTICATION")
	must(t, err)
	db.app = db.session()
	db.exec(statements...)
	db.source = db.open("c##lakefeed")
	return db
}

func (db *database) open(user string) *source {
	s, err := Open(db.t.Context(), db.URL(user)+"?poll-interval=2ms", "test", slog.New(slog.DiscardHandler))
	must(db.t, err)
	db.t.Cleanup(s.Close)
	return s.(*source)
}

// application is one of the application's sessions.
type application struct {
	t *testing.T
	*sql.Conn
}

func (db *database) session() *application {
	conn, err := db.pool.Conn(db.t.Context())
	must(db.t, err)
	db.t.Cleanup(func() { _ = conn.Close() })
	a := &application{db.t, conn}
	a.exec("ALTER SESSION SET CURRENT_SCHEMA = app")
	return a
}

func (a *application) exec(statements ...string) {
	a.t.Helper()
	for _, s := range statements {
		if _, err := a.ExecContext(a.t.Context(), s); err != nil {
			a.t.Fatalf("%.200s: %v", s, err)
		}
	}
}

func (db *database) exec(statements ...string) {
	db.t.Helper()
	db.app.exec(statements...)
}

func named(table string) capture.Name { return capture.Name{Schema: "APP", Table: table} }

func (db *database) table(name string) *capture.Table {
	db.t.Helper()
	tables, err := db.source.Describe(db.t.Context(), []capture.Name{named(name)})
	if must(db.t, err); len(tables) != 1 {
		db.t.Fatalf("table %s is not described", name)
	}
	return tables[0]
}

func (db *database) head() position {
	db.t.Helper()
	p, err := db.source.Head(db.t.Context())
	must(db.t, err)
	return p.(position)
}

// cells returns a record's rows, with ~ for an omitted value.
func cells(r *buffer.Record, schema *buffer.Schema) (rows [][]string) {
	for row := range r.Len() {
		texts := make([]string, len(schema.Columns))
		for i := range texts {
			if texts[i] = r.Text(i, row); r.Omitted(i, row) {
				texts[i] = "~"
			}
		}
		rows = append(rows, texts)
	}
	return rows
}

// collect returns the rows that a read delivers, sorted.
func collect(t *capture.Table, read func(capture.Rows) error) (rows []string, err error) {
	batch := buffer.NewBatch(t.Schema)
	err = read(capture.Rows{Batch: batch, Added: func() error { return nil }})
	for _, row := range cells(batch.Seal(), t.Schema) {
		rows = append(rows, strings.Join(row, " "))
	}
	slices.Sort(rows)
	return rows, err
}

// load reads a table in chunks, and counts them.
func (db *database) load(from capture.Chunks, t *capture.Table, size int64) (rows []string, chunks int) {
	db.t.Helper()
	rows, err := collect(t, func(out capture.Rows) error {
		for cursor := ""; ; chunks++ {
			chunk, next, err := from.NextChunk(db.t.Context(), t, cursor, size)
			if err != nil || chunk == "" {
				return err
			}
			if err := from.ReadChunk(db.t.Context(), t, chunk, out); err != nil {
				return err
			}
			cursor = next
		}
	})
	must(db.t, err)
	return rows, chunks
}

// follower is a sink that resumes from its stored offset each time it runs. It
// keeps a copy of each table, and fails the test if a change does not fit it.
type follower struct {
	db     *database
	tables []capture.Subscription
	copies []map[string][]string
	offset string
	// events are those of the last run, and commits the positions.
	events  []string
	commits []position
	until   position
	// idle, if set, is called between transactions.
	idle func(position)

	stream  capture.Stream
	batch   *buffer.Batch
	current int
}

var errReached = errors.New("the position was reached")

// follow starts at the present, with copies that are empty.
func (db *database) follow(names ...string) *follower {
	f := &follower{db: db, offset: db.head().String()}
	for _, name := range names {
		f.tables, f.copies = append(f.tables, capture.Subscription{Table: db.table(name)}), append(f.copies, map[string][]string{})
	}
	return f
}

// run delivers all up to the present.
func (f *follower) run() error {
	f.until = f.db.head()
	return f.runUntil(f.db.t.Context())
}

func (f *follower) runUntil(ctx context.Context) error {
	t, source := f.db.t, f.db.source
	log, err := source.Log(ctx)
	must(t, err)
	from, err := log.Parse(f.offset)
	must(t, err)
	subscriptions := slices.Clone(f.tables)
	for i, sub := range subscriptions {
		subscriptions[i].Table, err = source.Restore(sub.Name, sub.Definition)
		if must(t, err); sub.After == nil {
			subscriptions[i].After = from
		}
	}
	if f.stream, err = source.Follow(ctx, from, subscriptions); err != nil {
		return err
	}
	defer f.stream.Close()
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	f.events, f.commits = nil, nil
	if err := f.stream.Run(ctx, f); !errors.Is(err, errReached) {
		return err
	}
	return f.stream.Verify(ctx)
}

func (f *follower) want(events ...string) {
	f.db.t.Helper()
	must(f.db.t, f.run())
	wantLines(f.db.t, f.events, events...)
}

func (f *follower) Begin(checkpoint.Position) {}

func (f *follower) Batch(i int) *buffer.Batch {
	f.current, f.batch = i, buffer.NewBatch(f.tables[i].Schema)
	return f.batch
}

func (f *follower) Changed() error {
	if len(f.stream.Transaction()) != 16 {
		return fmt.Errorf("the transaction is %q", f.stream.Transaction())
	}
	table, rows, record := f.tables[f.current], f.copies[f.current], f.batch.Seal()
	var removed []string
	for n, row := range cells(record, table.Schema) {
		op := record.Op(n)
		f.events = append(f.events, fmt.Sprint(table.Name.Table, " ", []string{"", "insert", "update", "delete", "move", "truncate"}[op], " ", strings.Join(row, " ")))
		key := string(record.AppendKey(nil, n))
		switch {
		case op == buffer.Truncate:
			clear(rows)
			continue
		case len(table.Schema.Key) == 0, table.Schema.DeferredKey:
			continue
		case op == buffer.Delete:
			removed = rows[key]
			delete(rows, key)
			continue
		case op == buffer.Update && removed == nil:
			removed = rows[key]
		case rows[key] != nil:
			return fmt.Errorf("%s takes a key that is not free", f.events[len(f.events)-1])
		}
		for i, text := range row {
			if text == "~" && removed != nil {
				row[i] = removed[i]
			}
		}
		rows[key] = row
	}
	return nil
}

func (f *follower) Evolve(i int, to *capture.Table, origins []int) error {
	f.events, f.tables[i].Table = append(f.events, fmt.Sprint(to.Name.Table, " evolve ", origins)), to
	return nil
}

func (f *follower) Commit(end checkpoint.Position, at time.Time) error {
	if age := time.Since(at); age < 0 || age > 10*time.Minute {
		return fmt.Errorf("a commit is dated %s", at)
	}
	f.commits, f.offset = append(f.commits, end.(position)), end.String()
	if end.Covers(f.until) {
		return errReached
	}
	return nil
}

func (f *follower) Idle(at checkpoint.Position, _ time.Time) error {
	if f.offset = at.String(); f.idle != nil {
		f.idle(at.(position))
	}
	if at.Covers(f.until) {
		return errReached
	}
	return nil
}

// wantEqual compares the copies with what the application's own queries return.
func (f *follower) wantEqual() {
	f.db.t.Helper()
	for i, table := range f.tables {
		var got, want []string
		for row := range maps.Values(f.copies[i]) {
			got = append(got, strings.Join(row, " "))
		}
		must(f.db.t, each(f.db.t.Context(), f.db.app, "SELECT * FROM "+table.Name.Table, nil, func(row []text) error {
			want = append(want, strings.Trim(fmt.Sprint(row), "[]"))
			return nil
		}))
		wantLines(f.db.t, slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))...)
	}
}
