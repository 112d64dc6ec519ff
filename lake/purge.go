package lake

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"
)

// purgeProperty changes when a purge may remove files that are not committed
// yet. Whoever wrote files under its old value must give them up.
const purgeProperty = "lakefeed.purge"

func newPurge() table.Update {
	return table.NewSetPropertiesUpdate(iceberg.Properties{purgeProperty: uuid.NewString()})
}

// endOfTime is after every note's due time and every file's.
var endOfTime = time.Unix(1<<40, 0)

// Purged says what a purge did, and what may still hold deleted rows.
type Purged struct {
	Tidied
	// Refs are users' tags and branches, which are kept.
	Refs []string
	// Foreign counts the files in the table's folders that lakefeed did not write
	// and that no snapshot names.
	Foreign int
}

// Purge erases the rows that are deleted now from every file that lakefeed has
// written for the table, and all history with them. Queries in flight may fail.
func (u *Upkeep) Purge(ctx context.Context) (p Purged, err error) {
	if err := u.resolveAll(ctx); err != nil {
		return p, err
	}
	// After this fence nobody can commit a file with those rows, and after the
	// second nobody can commit one that is listed between.
	t, _, err := u.fence(ctx)
	if err != nil {
		return p, err
	}
	listed, err := t.listFiles(ctx, "", endOfTime)
	if err == nil {
		err = u.rewriteAll(ctx, true)
	}
	if err != nil {
		return p, err
	}
	_, clean, err := u.fence(ctx)
	if err != nil {
		return p, err
	}

	t, metadata, err := u.view(ctx)
	if err != nil {
		return p, err
	}
	old := slices.DeleteFunc(chooseExpired(metadata, endOfTime, 0, nil), func(s pastSnapshot) bool { return s.Sequence >= clean.SequenceNumber })
	for i := range old {
		old[i].superseded = time.Now()
	}
	if err := t.expire(ctx, old, 0); err != nil {
		return p, err
	}
	p = Purged{Tidied: Tidied{Snapshots: len(old)}}
	if p.Files, err = t.reap(ctx, endOfTime); err != nil {
		return p, err
	}
	return p, t.removeListed(ctx, listed, clean.SequenceNumber, &p)
}

// fence commits a snapshot whose manifests hold no bounds of removed files.
func (u *Upkeep) fence(ctx context.Context) (t *Table, fenced *table.Snapshot, err error) {
	err = repeat(ctx, func() (bool, error) {
		if t, _, err = u.view(ctx); err != nil {
			return false, err
		}
		if !t.atRest() {
			return false, errors.New("it is being loaded, or needs to be: run the pipeline until it is published")
		}
		if !t.properties.GetBool("gc.enabled", true) {
			return false, errors.New("its property gc.enabled forbids removing files")
		}
		_, err := t.commitUpkeep(ctx, "purge", table.OpReplace, func(d *draft, _ *inventory) error {
			d.scrub = true
			return nil
		}, newPurge())
		return jobOutcome(false, err)
	})
	if err != nil {
		return nil, nil, err
	}
	return t, t.main, nil
}

func (t *Table) removeListed(ctx context.Context, listed []string, clean int64, p *Purged) error {
	current, err := t.currentSnapshots(ctx)
	if err != nil {
		return err
	}
	needed, err := t.neededFiles(ctx, current, nil, func(pastSnapshot) bool { return true })
	if err != nil {
		return err
	}
	var g garbage
	for _, location := range unneeded(listed, needed) {
		switch name := path.Base(location); {
		case strings.HasPrefix(name, t.prefix()):
			g.files = append(g.files, location)
		case strings.HasSuffix(name, ".metadata.json"), strings.HasSuffix(name, ".crc"):
		default:
			p.Foreign++
		}
	}
	if _, err := t.removeGarbage(ctx, &g); err != nil {
		return err
	}
	// Old metadata holds no row, but a load's progress names keys.
	for _, location := range t.metadataLog {
		if err := t.catalog.Remove(ctx, location); err != nil {
			return fmt.Errorf("remove old metadata: %w", err)
		}
	}
	for name, ref := range t.refs {
		isOld := slices.ContainsFunc(current, func(s pastSnapshot) bool { return s.ID == ref.SnapshotID && s.Sequence < clean })
		retainsOld := (ref.MinSnapshotsToKeep != nil || ref.MaxSnapshotAgeMs != nil) && current[0].Sequence < clean
		if isOld || retainsOld {
			p.Refs = append(p.Refs, name)
		}
	}
	slices.Sort(p.Refs)
	return nil
}
