package simulation

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"testing"

	"github.com/apache/iceberg-go/table"
	"github.com/parquet-go/parquet-go"

	"lakefeed/buffer"
	"lakefeed/catalog"
	"lakefeed/internal/config"
)

// merge is what the auditor knows of a world whose two tables go into one
// mirror and one changelog.
type merge struct {
	filtered bool
	// logged are the changelog's rows when it was last checked, by _seq.
	logged map[int64]logRow
}

type logRow struct {
	id, seq, index, count int64
	source, op, offset    string
}

func (w *world) mergeTables() {
	rule := config.Rule{Target: catalog.Name{Namespace: "s", Table: "all"}, Merges: true, Mode: config.Both}
	if w.audit.merge = (&merge{filtered: w.chance(2)}); w.audit.merge.filtered {
		rule.Where = "n % 3 != 0"
	}
	w.config.Rules, w.audit.names = config.Rules{rule}, [2]catalog.Name{rule.Target, {Namespace: "s", Table: "all_changelog"}}
}

func TestSeedsWithRules(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		for seed := *firstSeed; seed < *firstSeed+max(*seeds/5, 1); seed++ {
			w := newWorld(seed, map[string]int{})
			w.mergeTables()
			if err := simulate(w); err != nil {
				t.Fatalf("%s\n\nseed %d: %v\nrepeat it with: go test ./simulation -run SeedsWithRules -first-seed %[2]d -seeds 1 -count 20", w.lastSteps(), seed, err)
			}
		}
	})
}

func (a *auditor) checkMerged(i int, m table.Metadata) error {
	s, last := m.CurrentSnapshot(), &a.published[i]
	if s == nil || s.SnapshotID == last.snapshot {
		return nil
	}
	last.snapshot = s.SnapshotID
	return a.checkMergedAt(i, s, offsetIn(s.Summary.Properties))
}

func (a *auditor) checkMergedAt(i int, s *table.Snapshot, offset int) error {
	if i == 1 {
		return a.checkChangelog(s, offset)
	}
	if s.Summary.Properties["lakefeed.exact"] != "true" {
		if !a.merge.filtered || s.Summary.Properties["lakefeed.exact-after"] == "" {
			return fmt.Errorf("main is not exact: %v", s.Summary)
		}
		return nil
	}
	got, want := map[string]row{}, map[string]row{}
	for shard, table := range a.db.history[offset] {
		for id, r := range table {
			if !a.merge.filtered || r.n%3 != 0 {
				want[fmt.Sprintf("%s %d", tableNames[shard], id)] = r
			}
		}
	}
	count := 0
	err := a.liveRows(s, func(v parquet.Row) error {
		got[fmt.Sprintf("%s %d", v[3].String(), v[0].Int64())], count = row{v[1].Int64(), v[2].String()}, count+1
		return nil
	})
	if err == nil && (!maps.Equal(got, want) || count != len(want)) {
		err = fmt.Errorf("main at %v has %d rows, %v, want %v", s.Summary, count, got, want)
	}
	return err
}

// checkChangelog finds that no row is ever lost or altered, and that the changes
// after the last load are exactly those of the log.
func (a *auditor) checkChangelog(s *table.Snapshot, offset int) error {
	now := map[int64]logRow{}
	err := a.liveRows(s, func(v parquet.Row) error {
		r := logRow{id: v[0].Int64(), source: v[3].String(), op: v[4].String(), offset: v[7].String(), seq: v[8].Int64(), index: v[10].Int64(), count: v[11].Int64()}
		if _, twice := now[r.seq]; twice {
			return fmt.Errorf("_seq %d is there twice", r.seq)
		}
		now[r.seq] = r
		return nil
	})
	for seq, r := range a.merge.logged {
		if err == nil && now[seq] != r {
			err = fmt.Errorf("row %v became %v", r, now[seq])
		}
	}
	if a.merge.logged = now; err != nil || a.merge.filtered {
		return err
	}

	var got []logRow
	from := -1
	for _, r := range slices.SortedFunc(maps.Values(now), func(a, b logRow) int { return cmp.Compare(a.seq, b.seq) }) {
		at, _ := strconv.Atoi(r.offset)
		if r.seq = 0; r.index == 0 {
			got, from = nil, at
		} else if got = append(got, r); from < 0 {
			from = at - 1 // the first load found no row
		}
	}
	var want []logRow
	for at := from; from >= 0 && at < offset; at++ {
		for i, c := range a.db.log[at] {
			op := map[buffer.Op]string{buffer.Insert: "c", buffer.Update: "u", buffer.Move: "u", buffer.Delete: "d", buffer.Truncate: "t"}[c.op]
			if c.op == buffer.Truncate {
				c.id = 0
			}
			want = append(want, logRow{id: c.id, source: tableNames[c.table].String(), op: op, offset: strconv.Itoa(at + 1), index: int64(i + 1), count: int64(len(a.db.log[at]))})
		}
	}
	if !slices.Equal(got, want) {
		return fmt.Errorf("from %d to %d it has %v, want %v", from, offset, got, want)
	}
	return nil
}

// finishMerged follows the last run, after which both tables are exact at the end of the log.
func (a *auditor) finishMerged() error {
	for i, name := range a.names {
		s := a.lake.tables[name].CurrentSnapshot()
		if s.Summary.Properties["lakefeed.exact"] != "true" {
			return fmt.Errorf("table %s ends as %v", name, s.Summary)
		}
		if err := a.checkMergedAt(i, s, len(a.db.log)); err != nil {
			return fmt.Errorf("table %s: %w", name, err)
		}
	}
	return nil
}
