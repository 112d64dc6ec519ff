package e2e

import (
	"bytes"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

// liveFiles counts a snapshot's files, and the equality deletes among them.
func (t *lakeTable) liveFiles(test *testing.T, s *table.Snapshot) (all, equality int) {
	files := t.storage.Files(test.Context())
	manifests, err := s.Manifests(files)
	must(test, err)
	for _, m := range manifests {
		if all += int(m.AddedDataFiles() + m.ExistingDataFiles()); m.ManifestContent() == iceberg.ManifestContentData {
			continue
		}
		for e, err := range m.Entries(files, true) {
			if must(test, err); e.DataFile().ContentType() == iceberg.EntryContentEqDeletes {
				equality++
			}
		}
	}
	if len(manifests) > 40 {
		test.Errorf("snapshot %d has %d manifests", s.SequenceNumber, len(manifests))
	}
	return all, equality
}

func TestSteadyUpdatesKeepFewFiles(t *testing.T) {
	t.Parallel()
	db := postgresDialect().create(t)
	db.exec("CREATE TABLE t (id int PRIMARY KEY, n int, label text)", "INSERT INTO t SELECT i, 0, md5(i::text) FROM generate_series(1, 100000) i")
	p := onDisk(db)
	running := p.start()
	running.awaitLog("published", 1)
	writes := db.keepWriting(13, func(r *rand.Rand) []string {
		return []string{fmt.Sprintf("UPDATE t SET n = n + 1 WHERE id IN (SELECT generate_series(%d, 100000, 5000))", 1+r.IntN(5000))}
	})
	for range 3 {
		running.awaitMore("committed", 50)
	}
	writes.stop()
	p.awaitEqual("t")
	running.stop()

	history, most, mostEquality := p.load("t"), 0, 0
	for _, s := range history.Snapshots() {
		all, equality := history.liveFiles(t, &s)
		most, mostEquality = max(most, all), max(mostEquality, equality)
	}
	if t.Logf("at most %d live files, and %d of equality deletes", most, mostEquality); most > 100 || mostEquality > 20 || mostEquality == 0 {
		t.Fail()
	}
	p.wantLoads("t", 1)
}

// mentions returns the table's files that hold a text once they are decoded.
func (p *pipeline) mentions(name, text string) (found []string) {
	folder := strings.TrimPrefix(p.load(name).Location(), "file://")
	must(p.t, filepath.WalkDir(folder, func(path string, e fs.DirEntry, err error) error {
		if err != nil || e.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		if err == nil && (bytes.Contains(content, []byte(text)) || strings.Contains(decoded(p.t, path, content), text)) {
			found = append(found, e.Name())
		}
		return err
	}))
	return found
}

func decoded(t *testing.T, path string, content []byte) string {
	var out strings.Builder
	switch {
	case strings.HasSuffix(path, ".parquet"):
		rows, err := pqarrow.ReadTable(t.Context(), bytes.NewReader(content), nil, pqarrow.ArrowReadProperties{}, memory.DefaultAllocator)
		must(t, err)
		for i := range int(rows.NumCols()) {
			fmt.Fprint(&out, rows.Column(i).Data().Chunks())
		}
	case strings.HasSuffix(path, ".avro") && !strings.HasSuffix(path, "snap.avro"):
		kind := iceberg.ManifestContentData
		if bytes.Contains(content, []byte("\x0edeletes")) {
			kind = iceberg.ManifestContentDeletes
		}
		entries, err := iceberg.ReadManifest(iceberg.NewManifestFile(2, path, 0, 0, 0).Content(kind).Build(), bytes.NewReader(content), false)
		must(t, err)
		for _, e := range entries {
			for id, bound := range e.DataFile().LowerBoundValues() {
				fmt.Fprintf(&out, "%s %s", bound, e.DataFile().UpperBoundValues()[id])
			}
		}
	}
	return out.String()
}

func TestPurgeErasesDeletedRows(t *testing.T) {
	t.Parallel()
	const secret = "!secret" // it sorts first, so it is a bound
	db := postgresDialect().create(t)
	db.exec("CREATE TABLE t (name text PRIMARY KEY, note text, n int)", "INSERT INTO t SELECT 'n' || i, 'plain', 0 FROM generate_series(1, 1000) i",
		"INSERT INTO t VALUES ('!secret key', '!secret note', 0)", "UPDATE t SET note = '!secret once' WHERE name = 'n5'")
	p := onDisk(db)
	p.once()
	loaded := p.load("t")
	p.alter(table.NewSetSnapshotRefUpdate("audit", loaded.CurrentSnapshot().SnapshotID, table.TagRef, 0, 0, 0))
	// What a crash leaves: a copy of a file under a name that no snapshot has.
	data := filepath.Join(strings.TrimPrefix(loaded.Location(), "file://"), "data")
	written, err := filepath.Glob(filepath.Join(data, "*.parquet"))
	must(t, err)
	content, err := os.ReadFile(written[0])
	must(t, err)
	orphan, foreign := strings.Replace(written[0], ".parquet", "-orphan.parquet", 1), filepath.Join(data, "foreign.parquet")
	must(t, os.WriteFile(orphan, content, 0o600))
	must(t, os.WriteFile(foreign, content, 0o600))

	running := p.start()
	db.exec("UPDATE t SET n = 1 WHERE name LIKE '!%'")
	p.awaitEqual("t")
	db.exec("DELETE FROM t WHERE name LIKE '!%'", "UPDATE t SET note = 'plain' WHERE name = 'n5'")
	p.awaitEqual("t")
	kinds := map[string]bool{}
	for _, name := range p.mentions("t", secret) {
		kinds[filepath.Ext(name)] = true
	}
	if !kinds[".parquet"] || !kinds[".avro"] {
		t.Fatalf("the search finds the value only in %v, so it shows nothing", kinds)
	}

	writes := db.keepWriting(14, func(r *rand.Rand) []string {
		return []string{fmt.Sprintf("UPDATE t SET n = n + 1 WHERE name = 'n%d'", 1+r.IntN(1000))}
	})
	p.launch("maintain", "--purge").exits(1, "still held by audit", "1 unused files that lakefeed did not write")
	if rows, err := p.load("t").scan(t.Context(), table.WithSnapshotID(loaded.CurrentSnapshot().SnapshotID)); err != nil || len(rows) != 1001 {
		t.Fatalf("the tag has %d rows, and the error %v", len(rows), err)
	}
	p.alter(table.NewRemoveSnapshotRefUpdate("audit"))
	must(t, os.Remove(foreign))
	p.launch("maintain", "--purge", "t").exits(0)
	writes.stop()
	p.awaitEqual("t")
	running.stop()
	if found := p.mentions("t", secret); len(found) > 0 {
		t.Errorf("the deleted values are still in %q", found)
	}
	p.wantLoads("t", 0)

	p.launch("maintain", "--purge").exits(0)
	if s := p.load("t"); len(s.Snapshots()) != 1 || s.summary("total-delete-files") != "0" {
		t.Errorf("a purge at rest leaves %d snapshots, the last %v", len(s.Snapshots()), s.CurrentSnapshot().Summary)
	}
	ledger := *p
	ledger.db = &database{schema: "lakefeed"}
	if rows, err := ledger.load(p.name).scan(t.Context()); err != nil || rows[0][5] != strconv.FormatInt(p.load("t").CurrentSnapshot().SnapshotID, 10) {
		t.Errorf("the ledger names a snapshot that is gone: %v, %v", rows, err)
	}
}

func TestMaintainRemovesOnlyItsOwnOldFiles(t *testing.T) {
	t.Parallel()
	db := postgresDialect().create(t)
	db.exec("CREATE TABLE t (id int PRIMARY KEY, n int)", "INSERT INTO t VALUES (1, 0), (2, 0)")
	p := onDisk(db)
	p.once()
	loaded := p.load("t").CurrentSnapshot().SnapshotID
	p.alter(table.NewSetSnapshotRefUpdate("experiment", loaded, table.BranchRef, 0, 0, 0))
	for range 3 {
		db.exec("UPDATE t SET n = n + 1")
		p.once()
	}
	data := filepath.Join(strings.TrimPrefix(p.load("t").Location(), "file://"), "data")
	ours := "lakefeed-" + p.load("t").TableUUID().String()[:8] + "-"
	survives := map[string]bool{ours + "old.parquet": false, ours + "young.parquet": true, "lakefeed-0ther7ab-old.parquet": true, "spark-old.parquet": true}
	for name := range survives {
		must(t, os.WriteFile(filepath.Join(data, name), nil, 0o600))
	}
	before, err := os.ReadDir(data)
	must(t, err)
	for _, e := range before {
		if then := time.Now().Add(-25 * time.Hour); !strings.Contains(e.Name(), "young") {
			must(t, os.Chtimes(filepath.Join(data, e.Name()), then, then))
		}
	}

	p.set("maintenance.keep: 1ms")
	p.launch("maintain", "--full").exits(0)
	p.once() // moves the ledger's cut on
	eventually(t, func() error {
		p.launch("maintain").exits(0)
		// One file of each snapshot, and the three that are not to be touched.
		if left, err := os.ReadDir(data); err != nil || len(left) != 5 {
			return fmt.Errorf("%v are left: %w", left, err)
		}
		return nil
	})
	for name, want := range survives {
		if _, err := os.Stat(filepath.Join(data, name)); (err == nil) != want {
			t.Errorf("%s: %v", name, err)
		}
	}
	if rows, err := p.load("t").scan(t.Context(), table.WithSnapshotID(loaded)); err != nil || fmt.Sprint(rows) != "[[1 0] [2 0]]" {
		t.Errorf("the user's branch has %v, and the error %v", rows, err)
	}
	p.equal("t")
}
