package pipeline

import (
	"context"
	"slices"
	"sync/atomic"

	"lakefeed/checkpoint"
	"lakefeed/internal/progress"
	"lakefeed/lake"
)

// mostEarlyKeys bounds load.early. Beyond it, every key counts as early.
const mostEarlyKeys = 50_000

// load is the committer's view of a table that is loading.
//
// Until the stream has passed the high watermark, the branch may hold a later
// version of a row than the stream has reached. That is harmless while the row
// keeps its key, since the stream overwrites it. It is not once the row moves to
// another key and takes omitted values along. So load knows which rows may be early.
type load struct {
	progress checkpoint.Load
	high     checkpoint.Position
	// anyEarly is the position before which any row may be early: the chunks' own
	// high watermark, and after a restart all of it. Until all chunks are read,
	// there is no such position.
	anyEarly checkpoint.Position
	// early are the keys that were filled from the source since. Telling them
	// from the rest lets a load finish while keys keep changing.
	early []earlyKeys
	// cancel stops the table's chunks, and over says that they are of no more use.
	cancel context.CancelFunc
	over   bool
	// seq is the next _seq that a worker may give a changelog's row.
	seq atomic.Int64
	job progress.Job
}

type earlyKeys struct {
	keys  map[string]bool
	until checkpoint.Position
}

func (m *mirror) setLoad(progress checkpoint.Load, high checkpoint.Position) {
	m.load = &load{progress: progress, high: high, anyEarly: high}
	m.load.seq.Store(progress.Seq)
	m.loading.Store(true)
}

func (m *mirror) publishable() bool {
	return m.load != nil && m.load.progress.Publishable(m.position, m.load.high)
}

func (l *load) truncate() {
	l.progress.Truncate()
	l.over = true
	l.cancel()
}

// mayBeEarly reports whether the branch's row for a key may be from after a position.
func (l *load) mayBeEarly(key []byte, at checkpoint.Position) bool {
	return !l.progress.Read() || !at.Covers(l.anyEarly) || slices.ContainsFunc(l.early, func(e earlyKeys) bool {
		return e.keys[string(key)] && !at.Covers(e.until)
	})
}

// readEarly notes that keys were read from the source no later than head, while
// the table is at position.
func (l *load) readEarly(keys map[string]bool, head, position checkpoint.Position) {
	l.high = checkpoint.Later(l.high, head)
	l.early = append(slices.DeleteFunc(l.early, func(e earlyKeys) bool { return position.Covers(e.until) }), earlyKeys{keys, head})
	total := 0
	for _, e := range l.early {
		total += len(e.keys)
	}
	if total > mostEarlyKeys {
		l.anyEarly, l.early = l.high, nil
	}
}

// commitChunks takes the given events and all that are waiting, and commits the
// chunks among them.
func (c *committer) commitChunks(ctx context.Context, events ...loadEvent) error {
	for range len(c.events) {
		events = append(events, <-c.events)
	}
	var read []*mirror
	chunks := map[*mirror][]loadEvent{}
	for _, e := range events {
		m := e.mirror
		if m.load == nil || m.load.over {
			continue
		}
		switch e.kind {
		case loadFailed:
			return e.err
		case chunkIssued:
			m.load.progress.Issue(e.chunk, e.cursor)
			continue
		case chunkRead:
			m.load.progress.Finish(e.chunk, e.files.Rows())
			c.countNulled(m, m.shape, e.nulled)
			chunks[m] = append(chunks[m], e)
		case loadPlanned:
			m.load.progress.Planned = true
		}
		if !slices.Contains(read, m) {
			read = append(read, m)
		}
	}
	if len(read) == 0 {
		return nil
	}

	// One watermark after the last chunk will do, and some sources take seconds for
	// it. Finding no more chunks is a look at the source too, so it counts as a read.
	var head checkpoint.Position
	if slices.ContainsFunc(read, func(m *mirror) bool { return m.load.progress.Read() }) {
		var err error
		if head, err = c.Source.Head(ctx); err != nil {
			return during(ctx, "asking the source for its position", err)
		}
	}
	defer c.report()
	return each(read, func(m *mirror) error {
		if m.load.progress.Read() {
			m.load.high, m.load.anyEarly, m.load.early = head, head, nil
		}
		var files []lake.FileSet
		for _, e := range chunks[m] {
			files = append(files, e.files)
		}
		if len(files) == 0 {
			return nil
		}
		if err := c.commit(ctx, m, lake.Commit{Chunks: files}); err != nil {
			return err
		}
		c.setbacks.progress()
		for _, e := range chunks[m] {
			c.Log.Info("loaded a chunk", "table", m.Name.String(), "rows", e.files.Rows(), "total", m.load.progress.Rows)
		}
		return nil
	})
}
