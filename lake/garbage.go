package lake

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"
)

const (
	// orphanAge is when a file that no snapshot names is given up.
	orphanAge = 24 * time.Hour
	// longestUncommitted is when its writer gives it up, safely before that.
	longestUncommitted = orphanAge / 2
	parallelRemovals   = 8
)

// garbage is files in the order of their removal, so that a removal that was cut
// short can find the rest.
type garbage struct {
	files, manifests, lists []string
	seen                    map[string]bool
}

func unlessGone(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// collect adds a snapshot's files to g, but for those in needed. What is gone
// already is no error.
func (t *Table) collect(ctx context.Context, g *garbage, list string, needed map[string]bool) error {
	if g.seen == nil {
		g.seen = map[string]bool{}
	}
	isNew := func(location string) bool {
		was := needed[location] || g.seen[location]
		g.seen[location] = true
		return !was
	}
	if !isNew(list) {
		return nil
	}
	manifests, err := t.manifestsOf(ctx, list)
	if err != nil {
		return unlessGone(err)
	}
	for _, m := range manifests {
		if !isNew(m.FilePath()) {
			continue
		}
		err := t.eachEntry(ctx, m, func(e iceberg.ManifestEntry) error {
			if location := e.DataFile().FilePath(); isNew(location) {
				g.files = append(g.files, location)
			}
			return nil
		})
		if unlessGone(err) != nil {
			return err
		}
		g.manifests = append(g.manifests, m.FilePath())
	}
	g.lists = append(g.lists, list)
	return nil
}

// removeGarbage removes those of the files that lakefeed wrote for this table.
func (t *Table) removeGarbage(ctx context.Context, g *garbage) (removed int, err error) {
	if !t.properties.GetBool("gc.enabled", true) {
		return 0, nil
	}
	for _, locations := range [][]string{g.files, g.manifests, g.lists} {
		var removals errgroup.Group
		removals.SetLimit(parallelRemovals)
		for _, location := range locations {
			if strings.HasPrefix(path.Base(location), t.prefix()) {
				removed++
				removals.Go(func() error { return t.catalog.Remove(ctx, location) })
			}
		}
		if err := removals.Wait(); err != nil {
			return 0, err
		}
	}
	return removed, nil
}

// neededFiles returns the files of the table's snapshots and of the waiting
// ones, as far as they concern the caller.
//
// Unless it adopts a load, a snapshot of ours adds only new files, so all its
// older ones are its parent's too. It is read only if the parent is gone, or if
// it may have added a file of concern.
func (t *Table) neededFiles(ctx context.Context, current, waiting []pastSnapshot, mayAdd func(pastSnapshot) bool) (map[string]bool, error) {
	needed, kept := map[string]bool{}, map[int64]bool{}
	for group, snapshots := range [][]pastSnapshot{current, waiting} {
		for _, s := range snapshots {
			kept[s.ID] = true
		}
		for _, s := range snapshots {
			if needed[s.List] = true; !s.Foreign && !s.Adopts && kept[s.Parent] && !mayAdd(s) {
				continue
			}
			// Another process may have removed what a waiting snapshot had.
			if err := t.addFiles(ctx, needed, s.List); err != nil && (group == 0 || unlessGone(err) != nil) {
				return nil, err
			}
		}
	}
	return needed, nil
}

func (t *Table) addFiles(ctx context.Context, needed map[string]bool, list string) error {
	manifests, err := t.manifestsOf(ctx, list)
	for _, m := range manifests {
		if err != nil || needed[m.FilePath()] {
			continue
		}
		needed[m.FilePath()] = true
		err = t.eachEntry(ctx, m, func(e iceberg.ManifestEntry) error {
			needed[e.DataFile().FilePath()] = true
			return nil
		})
	}
	return err
}

// currentSnapshots reads them afresh, so that they are newer than any listing.
func (t *Table) currentSnapshots(ctx context.Context) ([]pastSnapshot, error) {
	metadata, err := t.catalog.Load(ctx, t.name)
	if err != nil {
		return nil, err
	}
	if metadata.TableUUID() != t.uuid {
		return nil, &TamperedError{"the lake table was replaced"}
	}
	return snapshotsOf(metadata), nil
}

// reap removes the files of the expired snapshots that are due at a time.
func (t *Table) reap(ctx context.Context, at time.Time) (int, error) {
	notes, err := t.listNotes(ctx)
	if err != nil || !slices.ContainsFunc(notes, func(n note) bool { return !n.due.After(at) }) {
		return 0, err
	}
	if err := t.readNotes(ctx, notes); err != nil {
		return 0, err
	}
	current, err := t.currentSnapshots(ctx)
	if err != nil {
		return 0, err
	}
	var due, waiting []pastSnapshot
	var done garbage
	var newest int64
	for _, n := range notes {
		if n.due.After(at) {
			waiting = append(waiting, n.snapshots...)
			continue
		}
		due, done.lists = append(due, n.snapshots...), append(done.lists, n.location)
		for _, s := range n.snapshots {
			newest = max(newest, s.Sequence)
		}
	}
	needed, err := t.neededFiles(ctx, current, waiting, func(s pastSnapshot) bool { return s.Sequence <= newest })
	if err != nil {
		return 0, err
	}
	var g garbage
	for _, s := range due {
		if err := t.collect(ctx, &g, s.List, needed); err != nil {
			return 0, err
		}
	}
	removed, err := t.removeGarbage(ctx, &g)
	if err == nil {
		_, err = t.removeGarbage(ctx, &done)
	}
	return removed, err
}

// listFiles returns the files below the table that begin with prefix and were
// written before a time. Notes are not among them.
func (t *Table) listFiles(ctx context.Context, prefix string, before time.Time) (found []string, err error) {
	for _, folder := range []string{"/data", "/metadata"} {
		err := t.catalog.List(ctx, t.location+folder, prefix, func(location string, written time.Time) {
			if written.Before(before) && !strings.HasPrefix(path.Base(location), t.notePrefix()) {
				found = append(found, location)
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}

// removeOrphans removes what crashes and lost races have left.
func (t *Table) removeOrphans(ctx context.Context, now time.Time) (int, error) {
	cutoff := now.Add(-orphanAge)
	old, err := t.listFiles(ctx, t.prefix(), cutoff)
	if err != nil || len(old) == 0 {
		return 0, err
	}
	// In this order, a snapshot that expires meanwhile is seen at least once.
	current, err := t.currentSnapshots(ctx)
	if err != nil {
		return 0, err
	}
	notes, err := t.listNotes(ctx)
	if err == nil {
		err = t.readNotes(ctx, notes)
	}
	if err != nil {
		return 0, err
	}
	var waiting []pastSnapshot
	for _, n := range notes {
		waiting = append(waiting, n.snapshots...)
	}
	// Only the last hour's snapshots go unread, which leaves hours for clocks that differ.
	needed, err := t.neededFiles(ctx, current, waiting, func(s pastSnapshot) bool { return now.Sub(s.Committed) > longestQuery })
	if err != nil {
		return 0, err
	}
	return t.removeGarbage(ctx, &garbage{files: unneeded(old, needed)})
}

// unneeded compares names alone, since engines spell a location in several ways.
func unneeded(locations []string, needed map[string]bool) []string {
	names := make(map[string]bool, len(needed))
	for location := range needed {
		names[path.Base(location)] = true
	}
	return slices.DeleteFunc(locations, func(location string) bool { return names[path.Base(location)] })
}
