package lake

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"lakefeed/buffer"
	"lakefeed/catalog"
	"lakefeed/checkpoint"
)

const testMemory = 64 << 10 // small, so that files have many row groups and pages

var (
	testName   = catalog.Name{Namespace: "n", Table: "t"}
	testSchema = &buffer.Schema{Key: []int{1}, Columns: []buffer.Column{
		{Name: "value", Type: buffer.Type{Kind: buffer.String}}, {Name: "id", Type: buffer.Type{Kind: buffer.Long}}}}
)

type rows map[int64]string

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newCatalog(t testing.TB) *catalog.Catalog {
	c, err := catalog.Open(t.Context(), catalog.Options{Warehouse: t.TempDir(), Create: true})
	must(t, err)
	t.Cleanup(c.Close)
	return c
}

func newTable(t testing.TB, schema *buffer.Schema) *Table {
	created, err := Create(t.Context(), newCatalog(t), testName, schema)
	must(t, err)
	return created
}

// another returns the catalog as another process has it.
func another(c *catalog.Catalog) *catalog.Catalog {
	other := *c
	other.Instance = uuid.NewString()[:len(c.Instance)]
	return &other
}

func reopen(t *testing.T, old *Table) *Table {
	opened, err := Open(t.Context(), another(old.catalog), old.name)
	must(t, err)
	must(t, opened.Bind(old.layout.source))
	return opened
}

func (r rows) record() (*buffer.Record, []int32) {
	b := buffer.NewBatch(testSchema)
	var all []int32
	for id, value := range r {
		all = append(all, int32(b.Len()))
		b.Column(0).Bytes([]byte(value))
		b.Column(1).Int64(id)
		b.End(buffer.Insert)
	}
	return b.Seal(), all
}

func writeSet(t *testing.T, to *Table, deleted, added rows) FileSet {
	w := to.Format().NewWriter(t.Context(), testMemory)
	must(t, w.Delete(deleted.record()))
	must(t, w.Add(added.record()))
	set, err := w.Close()
	must(t, err)
	return set
}

func step(load *checkpoint.Load, sets ...FileSet) Commit {
	return Commit{Checkpoint: checkpoint.Checkpoint{Pipeline: "p", Source: "s", Offset: "o", Load: load}, Sets: sets, Memory: testMemory}
}

// wantRows reads main with iceberg-go, and with Preview.
func wantRows(t *testing.T, from *Table, want rows) {
	t.Helper()
	metadata, err := from.catalog.Load(t.Context(), from.name)
	must(t, err)
	files := func(ctx context.Context) (iceio.IO, error) { return from.catalog.Files(ctx), nil }
	_, batches, err := table.New(table.Identifier{"n", "t"}, metadata, "", files, nil).Scan().ToArrowRecords(t.Context())
	must(t, err)
	got, shown := rows{}, rows{}
	for batch, err := range batches {
		must(t, err)
		for row := range int(batch.NumRows()) {
			id := batch.Column(1).(*array.Int64).Value(row)
			if _, twice := got[id]; twice {
				t.Fatalf("key %d is there twice", id)
			}
			got[id] = strings.Clone(batch.Column(0).ValueStr(row))
		}
	}
	must(t, reopen(t, from).Preview(t.Context(), 1<<30, func(r *buffer.Record, row int) {
		shown[r.Column(1).(*array.Int64).Value(row)] = r.Text(0, row)
	}))
	if !maps.Equal(got, shown) {
		t.Fatalf("Preview shows %d rows, which are not the %d that iceberg-go reads", len(shown), len(got))
	}
	if !maps.Equal(got, want) {
		t.Fatalf("the table has %.300s, want %.300s", fmt.Sprint(got), fmt.Sprint(want))
	}
}

func TestChunksGoUnderTheStream(t *testing.T) {
	for _, resolve := range []bool{false, true} {
		lake := newTable(t, testSchema)
		begin := step(&checkpoint.Load{})
		begin.Restart = true
		must(t, lake.Commit(t.Context(), begin))
		load := lake.History().Loading.Load
		chunk := func(read rows) {
			c := step(load)
			c.Chunks = []FileSet{writeSet(t, lake, nil, read)}
			must(t, lake.Commit(t.Context(), c))
		}

		chunk(rows{1: "read early", 2: "untouched"})
		changed := rows{1: "streamed", 3: "streamed"}
		must(t, lake.Commit(t.Context(), step(load, writeSet(t, lake, rows{1: "", 3: "", 4: ""}, changed))))
		chunk(rows{1: "read again on another page", 3: "read before its change", 4: "deleted", 5: "untouched"})
		wantRows(t, lake, rows{})

		publish := step(nil, writeSet(t, lake, rows{3: ""}, rows{3: "last"}))
		publish.ResolveDeletes = resolve
		must(t, lake.Commit(t.Context(), publish))
		wantRows(t, lake, rows{1: "streamed", 2: "untouched", 3: "last", 5: "untouched"})
		if lake.branch != nil || (count(lake.head(), "total-equality-deletes") == 0) != resolve {
			t.Errorf("resolve=%t: after publishing, the summary is %v", resolve, summaryOf(lake.head()))
		}
	}
}

// Random commits, in both modes of deleting, must agree with a map, and so must
// the look-up of every key.
func TestCommitsAndLookupsAgreeWithAModel(t *testing.T) {
	for seed := range uint64(6) {
		r, lake, model := rand.New(rand.NewPCG(seed, 0)), newTable(t, testSchema), rows{}
		for range 10 {
			c := step(nil)
			if c.ResolveDeletes, c.Truncate = r.IntN(2) == 0, r.IntN(8) == 0; c.Truncate {
				clear(model)
			}
			for range 1 + r.IntN(3) {
				deleted, added := rows{}, rows{}
				for from, n := r.Int64N(9000)-4500, 1+r.IntN(9000>>r.IntN(10)); n > 0; n-- {
					id := from + int64(n)
					if _, exists := model[id]; exists {
						deleted[id] = ""
						delete(model, id)
					}
					if r.IntN(4) > 0 {
						added[id] = fmt.Sprint(r.Uint64())
					}
				}
				maps.Copy(model, added)
				c.Sets = append(c.Sets, writeSet(t, lake, deleted, added))
			}
			wantFound(t, lake, c, model, r)
			must(t, lake.Commit(t.Context(), c))
			wantRows(t, lake, model)
			wantTotals(t, lake, c.ResolveDeletes)
		}
	}
}

func wantFound(t *testing.T, lake *Table, staged Commit, model rows, r *rand.Rand) {
	t.Helper()
	want, got, sparse := rows{}, rows{}, int64(1+r.IntN(3)*700)
	for id, value := range model {
		if id%sparse == 0 {
			want[id] = value
		}
	}
	record, all := want.record()
	keys := buffer.NewKeySet(record)
	for _, row := range all {
		keys.Add(row, 0)
	}
	must(t, lake.Find(t.Context(), Lookup{Keys: keys, Columns: []bool{true, false}, Staged: staged.Sets, Truncated: staged.Truncate, Memory: testMemory,
		Found: func(found *buffer.Record) error {
			for row := range found.Len() {
				keys.Take(found, row)
				got[found.Column(1).(*array.Int64).Value(row)] = string(found.Column(0).(*array.LargeBinary).Value(row))
			}
			return nil
		}}))
	if !maps.Equal(got, want) {
		t.Fatalf("found %d rows that are not the %d wanted", len(got), len(want))
	}
}

// wantTotals compares the summary, which engines plan by, with the manifests.
func wantTotals(t *testing.T, lake *Table, resolved bool) {
	t.Helper()
	v, err := lake.inventoryOf(t.Context(), lake.head())
	must(t, err)
	totals := map[string]int64{totalDataFiles: int64(len(v.data)), totalDeleteFiles: int64(len(v.live) - len(v.data)),
		totalRecords: 0, totalPositionDeletes: 0, totalEqualityDeletes: 0}
	for _, f := range v.live {
		totals[[]string{totalRecords, totalPositionDeletes, totalEqualityDeletes}[f.content]] += f.rows
	}
	for key, want := range totals {
		if got := count(lake.head(), key); got != want {
			t.Fatalf("%s is %d, and the manifests have %d", key, got, want)
		}
	}
	if resolved && totals["total-equality-deletes"] > 0 {
		t.Fatal("equality deletes were published")
	}
}

func TestStaleWriterIsFenced(t *testing.T) {
	restart := step(&checkpoint.Load{})
	restart.Restart = true
	for name, commits := range map[string][2]Commit{
		"main after main": {step(nil), step(nil)}, "main after a load": {restart, step(nil)},
		"a load after main": {step(nil), restart}, "a load after a load": {restart, restart},
	} {
		current := newTable(t, testSchema)
		must(t, current.Commit(t.Context(), step(nil, writeSet(t, current, nil, rows{1: "a"}))))
		stale := reopen(t, current)
		must(t, current.Commit(t.Context(), commits[0]))
		commits[1].Sets = []FileSet{writeSet(t, stale, nil, rows{1: "again"})}
		if err := stale.Commit(t.Context(), commits[1]); !errors.Is(err, ErrFenced) {
			t.Errorf("%s: got %v, want ErrFenced", name, err)
		}
		wantRows(t, current, rows{1: "a"})
	}
}

// The stale writer finds its own change of partitioning made, by its replacement.
func TestSameChangeByAnotherWriterStillFences(t *testing.T) {
	field, err := ParsePartitionField("bucket(2, id)")
	must(t, err)
	current := newTable(t, testSchema)
	stale := reopen(t, current)
	must(t, current.Partition(t.Context(), []PartitionField{field}))
	must(t, current.Commit(t.Context(), step(nil)))
	if err := stale.Partition(t.Context(), []PartitionField{field}); !errors.Is(err, ErrFenced) {
		t.Errorf("got %v, want ErrFenced", err)
	}
}

// A commit whose reply was lost is one that the table has and the writer does
// not know of. Trying it again must find it, and add nothing.
func TestCommitWhoseReplyWasLostLandsOnce(t *testing.T) {
	lake := newTable(t, testSchema)
	c := step(nil, writeSet(t, lake, nil, rows{1: "a"}))
	c.Checkpoint.CommitID = "the same attempt"
	for _, writer := range []*Table{reopen(t, lake), lake} {
		prepare := func() ([]table.Update, error) { return writer.prepare(t.Context(), c) }
		must(t, writer.swap(t.Context(), attempt{prepare, hasCheckpoint(c.Checkpoint.CommitID), c.Checkpoint.CommitID}))
	}
	wantRows(t, lake, rows{1: "a"})
	must(t, lake.Commit(t.Context(), step(nil)))
}

// foreignSnapshot commits as another engine, with the same files.
func foreignSnapshot(t *testing.T, lake *Table, operation table.Operation) {
	other := reopen(t, lake)
	s := *other.head()
	s.ParentSnapshotID, s.SnapshotID, s.SequenceNumber = new(s.SnapshotID), rand.Int64(), other.lastSequence+1
	s.Summary = &table.Summary{Operation: operation, Properties: iceberg.Properties{"added-data-files": "1"}}
	_, _, err := lake.catalog.Commit(t.Context(), lake.name, catalog.Change{Landed: func(table.Metadata) bool { return false },
		Updates: []table.Update{table.NewAddSnapshotUpdate(&s), other.moveBranch(table.MainBranch, &s)}})
	must(t, err)
}

func TestCompactionIsToleratedAndAnEditIsNot(t *testing.T) {
	lake := newTable(t, testSchema)
	must(t, lake.Commit(t.Context(), step(nil, writeSet(t, lake, nil, rows{1: "a"}))))
	foreignSnapshot(t, lake, table.OpReplace)
	must(t, lake.Commit(t.Context(), step(nil, writeSet(t, lake, rows{1: ""}, rows{1: "b"}))))
	wantRows(t, lake, rows{1: "b"})

	// A branch that opens while main moves must still get a new sequence number.
	foreignSnapshot(t, lake, table.OpReplace)
	other, restart := reopen(t, lake), step(&checkpoint.Load{})
	restart.Restart = true
	must(t, lake.Commit(t.Context(), restart))
	if base := reopen(t, lake).History().Loading.Load.Base; base <= other.lastSequence {
		t.Errorf("the load's base is %d, which is not new", base)
	}
	must(t, lake.Commit(t.Context(), step(nil)))

	foreignSnapshot(t, lake, table.OpAppend)
	if _, ok := errors.AsType[*TamperedError](lake.Commit(t.Context(), step(nil))); !ok {
		t.Error("a commit went on top of another engine's rows")
	}
}

func TestLedgerStaysSmallAndFences(t *testing.T) {
	c := newCatalog(t)
	open := func() *Ledger {
		l, err := OpenLedger(t.Context(), another(c), "p")
		must(t, err)
		return l
	}
	content := checkpoint.Ledger{Pipeline: "p", Source: "s", Offset: "0", Entries: []checkpoint.Entry{
		{Table: "a.b", SourceTable: "A.B", Phase: checkpoint.Parked, Cause: checkpoint.ByRow, Problem: "why", Fix: "how"}}}
	ledger := open()
	must(t, ledger.Commit(t.Context(), content))
	stale := open()
	must(t, stale.RequestReload(t.Context(), []string{"a.b"}))

	files := func() (n int) {
		for _, folder := range []string{"data", "metadata"} {
			entries, err := os.ReadDir(filepath.Join(strings.TrimPrefix(ledger.table.location, "file://"), folder))
			must(t, err)
			n += len(entries)
		}
		return n
	}
	var settled int
	for i := range 3 * ledgerSnapshots {
		content.Offset = fmt.Sprint(i)
		must(t, ledger.Commit(t.Context(), content))
		if i == 2*ledgerSnapshots-1 {
			settled = files()
		}
	}
	if files() != settled {
		t.Errorf("the ledger grew from %d to %d files", settled, files())
	}
	if got := open().Stored; fmt.Sprint(*got) != fmt.Sprint(content) {
		t.Errorf("read %+v, want %+v", *got, content)
	}
	if err := stale.Commit(t.Context(), content); !errors.Is(err, ErrFenced) {
		t.Errorf("a stale commit of the ledger gave %v", err)
	}

	requests, err := ledger.Requests(t.Context())
	must(t, errors.Join(err, stale.RequestReload(t.Context(), []string{"later"}), ledger.Fulfil(t.Context(), requests)))
	if left, _ := ledger.Requests(t.Context()); len(requests) != 1 || requests[0].Table != "a.b" || len(left) != 1 || left[0].Table != "later" {
		t.Errorf("fulfilling %v left %v", requests, left)
	}
}

func BenchmarkWrite(b *testing.B) {
	const n = 100_000
	lake, content := newTable(b, testSchema), rows{}
	for i := range int64(n) {
		content[i] = fmt.Sprintf("customer %d of a shop, with an address that is rather long", i)
	}
	record, _ := content.record()
	b.ReportAllocs()
	for b.Loop() {
		w := lake.Format().NewWriter(context.Background(), 32<<20)
		must(b, w.AddAll(record))
		_, err := w.Close()
		must(b, err)
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N)/n, "ns/row")
}

// A compaction leaves position deletes with no data file, until it is rolled back.
func TestUpkeepNoticesARolledBackCompaction(t *testing.T) {
	ctx, lake := t.Context(), newTable(t, testSchema)
	must(t, lake.Commit(ctx, step(nil, writeSet(t, lake, nil, rows{1: "a", 2: "b"}))))
	resolved := step(nil, writeSet(t, lake, rows{1: ""}, nil))
	resolved.ResolveDeletes = true
	must(t, lake.Commit(ctx, resolved))
	before, compacted := lake.main, writeSet(t, lake, nil, rows{2: "b"})
	upkeep := lake.Upkeep(testMemory, time.Hour)
	view, _, err := upkeep.plan(ctx)
	must(t, err)
	_, err = view.commitUpkeep(ctx, "as another engine", table.OpReplace, func(d *draft, now *inventory) error {
		d.remove(now.data...)
		d.add(d.sequence, compacted.data)
		return nil
	})
	must(t, err)

	view, planned, err := upkeep.plan(ctx)
	must(t, err)
	r, err := view.resolve(ctx, planned, nil, testMemory)
	must(t, err)
	_, _, err = lake.catalog.Commit(ctx, lake.name, catalog.Change{Updates: []table.Update{lake.moveBranch(table.MainBranch, before)},
		Landed: func(table.Metadata) bool { return false }})
	must(t, err)
	if err := view.commitResolution(ctx, "resolve", table.OpOverwrite, r, planned); !errors.Is(err, errOvertaken) {
		t.Errorf("got %v, want the job dropped", err)
	}
	wantRows(t, lake, rows{2: "b"})
}
