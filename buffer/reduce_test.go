package buffer

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"
)

// The model is a table as a map. Its key has two text columns whose values run
// together alike ("1","11" and "11","1"), which a careless encoding would merge.
type (
	modelKey [2]string
	modelRow [2]int64 // -1 is null
	model    map[modelKey]modelRow
)

func modelSchema(deferred bool) *Schema {
	text, long := Type{Kind: String}, Type{Kind: Long}
	return &Schema{Columns: []Column{{"a", long}, {"k1", text}, {"k2", text}, {"b", long}}, Key: []int{1, 2}, DeferredKey: deferred}
}

var valueColumns = [2]int{0, 3}

func randomKey(r *rand.Rand) modelKey {
	parts := []string{"", "1", "11"}
	return modelKey{parts[r.IntN(3)], parts[r.IntN(3)]}
}

func appendChange(b *Batch, op Op, key modelKey, row modelRow, omit [2]bool) {
	b.Column(1).Bytes([]byte(key[0]))
	b.Column(2).Bytes([]byte(key[1]))
	for i, column := range valueColumns {
		switch {
		case omit[i]:
			b.Column(column).Omit()
		case row[i] < 0:
			b.Column(column).Null()
		default:
			b.Column(column).Int64(row[i])
		}
	}
	b.End(op)
}

func readRow(r *Record, row int32) (key modelKey, values modelRow) {
	for i := range 2 {
		key[i] = string(r.Column(1 + i).(*array.LargeBinary).Value(int(row)))
		if values[i] = -1; r.Column(valueColumns[i]).IsValid(int(row)) {
			values[i] = r.Column(valueColumns[i]).(*array.Int64).Value(int(row))
		}
	}
	return key, values
}

// apply does to a lake what a commit of the reduction would, and fails where
// that would leave a key twice.
func (lake model) apply(r *Record, deleteAll bool) error {
	x := Reduce(r, deleteAll)
	completed := NewBatch(r.schema)
	for _, gap := range x.Gaps {
		if gap.Origin < 0 {
			x.Complete(completed, gap, nil, 0)
			continue
		}
		key, _ := readRow(r, gap.Origin)
		old, exists := lake[key]
		if newKey, _ := readRow(r, gap.Row); !exists || x.Truncated || newKey != key && gap.FirstMove < 0 {
			return fmt.Errorf("gap %+v has origin %q, which is wrong", gap, key)
		}
		for i, missing := 0, x.Missing(x.Gaps); i < 2; i++ {
			if !missing[valueColumns[i]] {
				old[i] = -1 // the lake reads only what is asked for
			}
		}
		outside := NewBatch(r.schema)
		appendChange(outside, Insert, key, old, [2]bool{})
		x.Complete(completed, gap, outside.Seal(), 0)
	}

	if x.Truncated {
		clear(lake)
	}
	for _, row := range x.Deletes {
		key, _ := readRow(r, row)
		if _, exists := lake[key]; !exists && !deleteAll {
			return fmt.Errorf("needless delete of %q", key)
		}
		delete(lake, key)
	}
	filled := completed.Seal()
	for record, rows := range map[*Record][]int32{r: x.Rows, filled: filled.order()} {
		for _, row := range rows {
			key, values := readRow(record, row)
			if _, exists := lake[key]; exists {
				return fmt.Errorf("key %q is there twice", key)
			}
			lake[key] = values
		}
	}
	return nil
}

// change makes one random change to the source, and logs it.
func change(source model, r *rand.Rand, b *Batch) {
	key, row := randomKey(r), modelRow{r.Int64N(50) - 1, r.Int64N(50) - 1}
	old, exists := source[key]
	omit := [2]bool{r.IntN(2) == 0, r.IntN(2) == 0}
	for i := range omit {
		if omit[i] && exists {
			row[i] = old[i]
		}
	}
	to := randomKey(r)
	switch _, taken := source[to]; {
	case r.IntN(60) == 0:
		clear(source)
		b.Truncate()
	case !exists:
		source[key] = row
		appendChange(b, Insert, key, row, [2]bool{})
	case r.IntN(4) == 0:
		delete(source, key)
		appendChange(b, Delete, key, modelRow{-1, -1}, [2]bool{})
	case !taken:
		delete(source, key)
		source[to] = row
		appendChange(b, Delete, key, modelRow{-1, -1}, [2]bool{})
		appendChange(b, Move, to, row, omit)
	default:
		source[key] = row
		appendChange(b, Update, key, row, omit)
	}
}

func TestReductionAgreesWithApplyingEachChange(t *testing.T) {
	for seed := range uint64(2000) {
		r := rand.New(rand.NewPCG(seed, 0))
		source, lake, b := model{}, model{}, NewBatch(modelSchema(false))
		for round := range 6 {
			for range r.IntN(100 >> r.IntN(6)) {
				change(source, r, b)
			}
			b.Commit()
			whole := maps.Clone(source)
			for range r.IntN(3) { // a transaction that was cut off
				change(source, r, b)
			}
			b.Rollback()
			source = whole
			if err := lake.apply(b.Seal(), seed%2 == 0); err != nil || !maps.Equal(lake, source) {
				t.Fatalf("seed %d, round %d: %v\nlake   %v\nsource %v", seed, round, err, lake, source)
			}
		}
	}
}

func TestLoadingDeletesEveryKey(t *testing.T) {
	b := NewBatch(modelSchema(false))
	appendChange(b, Insert, modelKey{"kept"}, modelRow{}, [2]bool{})
	appendChange(b, Insert, modelKey{"gone"}, modelRow{}, [2]bool{})
	appendChange(b, Delete, modelKey{"gone"}, modelRow{}, [2]bool{})
	r := b.Seal()
	if got := Reduce(r, true).Deletes; !slices.Equal(got, []int32{0, 1}) {
		t.Errorf("while loading, deletes are %v, want both keys", got)
	}
	if got := Reduce(r, false).Deletes; len(got) != 0 {
		t.Errorf("keys first seen as inserts got deletes %v", got)
	}
}

type keyedRow struct {
	key modelKey
	row modelRow
}

// deferredTransaction changes rows with no regard for their keys, and then
// deletes until the keys are unique. Values are few, so rows are often alike.
func deferredTransaction(r *rand.Rand, b *Batch, rows []keyedRow) []keyedRow {
	remove := func(i int) {
		appendChange(b, Delete, rows[i].key, rows[i].row, [2]bool{})
		rows = slices.Delete(rows, i, i+1)
	}
	for range r.IntN(8) {
		next, op := keyedRow{randomKey(r), modelRow{r.Int64N(2) - 1, 0}}, Insert
		if r.IntN(50) == 0 {
			b.Truncate()
			rows = nil
		}
		if len(rows) > 0 && r.IntN(3) > 0 {
			i := r.IntN(len(rows))
			if op = Move; r.IntN(3) == 0 || rows[i].key == next.key {
				next.key, op = rows[i].key, Update
			}
			remove(i)
		}
		appendChange(b, op, next.key, next.row, [2]bool{})
		rows = append(rows, next)
	}
	r.Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
	for i := len(rows) - 1; i >= 0; i-- {
		if slices.ContainsFunc(rows[:i], func(other keyedRow) bool { return other.key == rows[i].key }) {
			remove(i)
		}
	}
	b.Commit()
	return rows
}

func TestReductionUnderADeferredKey(t *testing.T) {
	for seed := range uint64(2000) {
		r := rand.New(rand.NewPCG(seed, 0))
		var rows []keyedRow
		lake, b := model{}, NewBatch(modelSchema(true))
		for round := range 6 {
			for range r.IntN(5) {
				rows = deferredTransaction(r, b, rows)
			}
			source := model{}
			for _, row := range rows {
				source[row.key] = row.row
			}
			if err := lake.apply(b.Seal(), seed%2 == 0); err != nil || !maps.Equal(lake, source) {
				t.Fatalf("seed %d, round %d: %v\nlake   %v\nsource %v", seed, round, err, lake, source)
			}
		}
	}
}

func TestDeferredKeyIsSplittableOnlyWhileUnique(t *testing.T) {
	b := NewBatch(modelSchema(true))
	appendChange(b, Insert, modelKey{"a"}, modelRow{}, [2]bool{})
	if b.Splittable() {
		t.Error("an insert may have made a second row with its key")
	}
	b.Commit()
	appendChange(b, Delete, modelKey{"a"}, modelRow{}, [2]bool{})
	appendChange(b, Update, modelKey{"a"}, modelRow{1}, [2]bool{})
	if !b.Splittable() {
		t.Error("an update that keeps its key cannot make a second row")
	}
}

func TestReductionAllocatesNothingForARow(t *testing.T) {
	const rows = 10_000
	batch := NewBatch(&Schema{Columns: []Column{{"id", Type{Kind: Long}}}, Key: []int{0}})
	for i := range int64(rows) {
		batch.Column(0).Int64(i % (rows / 2))
		batch.End(Update)
	}
	record := batch.Seal()
	if allocations := testing.AllocsPerRun(3, func() { Reduce(record, false) }); allocations > rows/100 {
		t.Errorf("%d rows took %.0f allocations", rows, allocations)
	}
}

func TestAValueOfAnotherKindIsCaught(t *testing.T) {
	defer func() {
		if recover() == nil {
			t.Error("the batch was sealed")
		}
	}()
	batch := NewBatch(&Schema{Columns: []Column{{"id", Type{Kind: Long}}}})
	batch.Column(0).Int32(1)
	batch.Seal()
}

func BenchmarkAppendAndReduce(b *testing.B) {
	const rows = 100_000
	schema := &Schema{Columns: []Column{{"id", Type{Kind: Long}}, {"body", Type{Kind: String}}}, Key: []int{0}}
	batch, body := NewBatch(schema), make([]byte, 100)
	b.ReportAllocs()
	for b.Loop() {
		for i := range int64(rows) {
			batch.Column(0).Int64(i * 7919 % (rows / 2))
			batch.Column(1).Bytes(body)
			batch.End(Update)
		}
		Reduce(batch.Seal(), false)
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N)/rows, "ns/row")
}
