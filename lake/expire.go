package lake

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"lakefeed/checkpoint"
)

const (
	// mostSnapshots bounds the metadata, which every commit writes and every query reads.
	mostSnapshots = 500
	// expiryBatch is how many more there may be before an expiry pays.
	expiryBatch = 50
	// longestQuery is how long a snapshot's files outlast its time as the current one.
	longestQuery = time.Hour
	// sweptProperty says when orphans were last removed.
	sweptProperty = "lakefeed.orphans-removed-at"
)

// Tidied says what Tidy removed.
type Tidied struct{ Snapshots, Files int }

// Tidy expires old snapshots, but for those given, and removes the files that
// only expired ones had. Unless thorough, it waits until there is enough to do,
// and looks for orphans once a day at most.
func (u *Upkeep) Tidy(ctx context.Context, thorough bool, protected ...int64) (Tidied, error) {
	t, metadata, err := u.view(ctx)
	// Expiry could take away the only sign that another engine has edited the table.
	if err != nil || t.history.Latest() == nil || t.history.Tampered() != "" {
		return Tidied{}, err
	}
	now := time.Now()
	old := chooseExpired(metadata, now, u.keep, protected)
	if overdue := now.Add(-u.keep - u.keep/10); !thorough && len(old) < expiryBatch && (len(old) == 0 || old[0].Committed.After(overdue)) {
		old = nil
	}
	swept, _ := time.Parse(time.RFC3339, t.properties[sweptProperty])
	sweep := len(old) > 0 && now.Sub(swept) > orphanAge
	var also []table.Update
	if sweep {
		also = append(also, table.NewSetPropertiesUpdate(iceberg.Properties{sweptProperty: now.UTC().Format(time.RFC3339)}))
	}
	if err := t.expire(ctx, old, min(u.keep, longestQuery), also...); err != nil {
		_, err = jobOutcome(false, err)
		return Tidied{}, err
	}
	done := Tidied{Snapshots: len(old)}
	if done.Files, err = t.reap(ctx, now); err == nil && (thorough || sweep) {
		var orphans int
		orphans, err = t.removeOrphans(ctx, now)
		done.Files += orphans
	}
	return done, err
}

// pastSnapshot is what the removal of files must know of a snapshot.
type pastSnapshot struct {
	ID        int64     `json:"id"`
	Parent    int64     `json:"parent,omitempty"`
	Sequence  int64     `json:"sequence"`
	List      string    `json:"manifest-list"`
	Committed time.Time `json:"committed"`
	Foreign   bool      `json:"foreign,omitempty"`
	// Adopts says that it added the files of other snapshots.
	Adopts bool `json:"adopts,omitempty"`
	// superseded is when it stopped being current, at the latest.
	superseded time.Time
}

func isOurs(s *table.Snapshot) bool {
	c, _ := checkpoint.Decode(summaryOf(s))
	return c != nil
}

// snapshotsOf returns a table's snapshots, oldest first.
func snapshotsOf(m table.Metadata) []pastSnapshot {
	var all []pastSnapshot
	for _, s := range m.Snapshots() {
		all = append(all, pastSnapshot{ID: s.SnapshotID, Parent: orZero(s.ParentSnapshotID), Sequence: s.SequenceNumber,
			List: s.ManifestList, Committed: time.UnixMilli(s.TimestampMs), Foreign: !isOurs(&s), Adopts: summaryOf(&s)[adoptsKey] != ""})
	}
	slices.SortStableFunc(all, func(a, b pastSnapshot) int { return cmp.Compare(a.Sequence, b.Sequence) })
	return all
}

// chooseExpired returns, oldest first, the snapshots that are older than keep
// or beyond the newest mostSnapshots, unless a ref or its retention holds them.
func chooseExpired(m table.Metadata, now time.Time, keep time.Duration, protected []int64) []pastSnapshot {
	all := snapshotsOf(m)
	byID := make(map[int64]*pastSnapshot, len(all))
	for i := range all {
		s := &all[i]
		byID[s.ID], s.superseded = s, now
		if parent := byID[s.Parent]; parent != nil {
			parent.superseded = s.Committed
		}
	}
	held, onMain := map[int64]bool{}, map[int64]bool{}
	for name, ref := range m.Refs() {
		youngest := now.Add(-time.Duration(orZero(ref.MaxSnapshotAgeMs)) * time.Millisecond)
		for n, s := 0, byID[ref.SnapshotID]; s != nil; n, s = n+1, byID[s.Parent] {
			retained := n < max(orZero(ref.MinSnapshotsToKeep), 1) || ref.MaxSnapshotAgeMs != nil && s.Committed.After(youngest)
			held[s.ID], onMain[s.ID] = held[s.ID] || retained, onMain[s.ID] || name == table.MainBranch
		}
	}
	var expired []pastSnapshot
	for i, s := range all {
		surplus := len(all)-i > mostSnapshots && (!s.Foreign || onMain[s.ID])
		if (surplus || now.Sub(s.Committed) >= keep) && !held[s.ID] && !slices.Contains(protected, s.ID) {
			expired = append(expired, s)
		}
	}
	return expired
}

// expire takes snapshots out of the metadata. It first leaves a note of them
// beside it, whose name says when their files may go. So queries in flight can
// finish, and whichever process comes by later can remove the files.
func (t *Table) expire(ctx context.Context, old []pastSnapshot, grace time.Duration, also ...table.Update) error {
	if len(old) == 0 {
		return nil
	}
	due := slices.MaxFunc(old, func(a, b pastSnapshot) int { return a.superseded.Compare(b.superseded) }).superseded.Add(grace)
	content, err := json.Marshal(old)
	if err != nil {
		return err
	}
	if err := t.catalog.WriteFile(ctx, fmt.Sprintf("%s/metadata/%s%d-%s.json", t.location, t.notePrefix(), due.Unix(), uuid.New()), content); err != nil {
		return err
	}
	ids := make([]int64, len(old))
	for i, s := range old {
		ids[i] = s.ID
	}
	return t.swap(ctx, attempt{landed: func(m table.Metadata) bool { return !hasAnySnapshot(m, ids) }, prepare: func() ([]table.Update, error) {
		for _, ref := range t.refs {
			if slices.Contains(ids, ref.SnapshotID) {
				return nil, errOvertaken
			}
		}
		return append([]table.Update{table.NewRemoveSnapshotsUpdate(ids, false)}, also...), nil
	}})
}

func (s *state) notePrefix() string { return s.prefix() + "expired-" }

// note is a file that lists expired snapshots whose files may still exist.
type note struct {
	location  string
	due       time.Time
	snapshots []pastSnapshot
}

// listNotes leaves their snapshots out.
func (t *Table) listNotes(ctx context.Context) (notes []note, err error) {
	err = t.catalog.List(ctx, t.location+"/metadata", t.notePrefix(), func(location string, _ time.Time) {
		digits, _, _ := strings.Cut(strings.TrimPrefix(location, t.location+"/metadata/"+t.notePrefix()), "-")
		if due, err := strconv.ParseInt(digits, 10, 64); err == nil {
			notes = append(notes, note{location: location, due: time.Unix(due, 0)})
		}
	})
	return notes, err
}

func (t *Table) readNotes(ctx context.Context, notes []note) error {
	for i := range notes {
		content, err := t.catalog.ReadFile(ctx, notes[i].location)
		if unlessGone(err) != nil {
			return err
		}
		// Only a crash cuts a note short, and then its expiry was never committed.
		if json.Unmarshal(content, &notes[i].snapshots) != nil {
			notes[i].snapshots = nil
		}
	}
	return nil
}
