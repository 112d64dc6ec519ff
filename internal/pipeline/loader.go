package pipeline

import (
	"context"
	"sync"
	"sync/atomic"

	"lakefeed/buffer"
	"lakefeed/capture"
	"lakefeed/checkpoint"
	"lakefeed/internal/monitor"
	"lakefeed/internal/progress"
	"lakefeed/internal/reading"
	"lakefeed/internal/rules"
	"lakefeed/lake"
)

// mostChunkBatch keeps a worker's batch within the processor's cache.
const mostChunkBatch = 2 << 20

type loadEventKind int

const (
	chunkIssued loadEventKind = iota
	chunkRead
	loadPlanned
	loadFailed
)

// loadEvent tells the committer what the loader did. A chunk's chunkIssued
// always arrives before its chunkRead.
type loadEvent struct {
	kind          loadEventKind
	mirror        *mirror
	chunk, cursor string
	files         lake.FileSet
	nulled        []int64
	err           error
}

// loader reads chunks into files, one table after another, with several workers.
type loader struct {
	ctx     context.Context
	source  capture.Reader
	limit   *reading.Limit
	monitor *monitor.Monitor
	tables  []loadingTable
	events  chan loadEvent

	budget          buffer.Budget
	workers, memory int
	chunkRows       int64
}

type loadingTable struct {
	ctx    context.Context
	mirror *mirror
	shape  *rules.Shape
	seq    *atomic.Int64
	job    progress.Job
	chunks capture.Chunks
	format lake.Format
	// from is the load's progress when the session began.
	from checkpoint.Load
}

type chunkJob struct {
	table loadingTable
	chunk string
}

func newLoader(ctx context.Context, r *run, mirrors []*mirror, view capture.View) *loader {
	workers := r.Config.Load.Workers
	l := &loader{ctx: ctx, source: r.Source, limit: r.limit, monitor: r.Monitor, events: make(chan loadEvent, 4*workers),
		budget: r.Config.Memory, workers: workers, memory: r.Config.Memory.Loader(workers), chunkRows: r.Config.Load.ChunkRows}
	for _, m := range mirrors {
		if m.load != nil {
			t := loadingTable{mirror: m, shape: m.shape, seq: &m.load.seq, chunks: r.Source, format: m.lake.Format(), from: m.load.progress}
			if t.from.View {
				t.chunks = view
			}
			t.job = r.Bars.Job("loading "+m.Name.String(), t.from.Rows, t.from.Estimate)
			m.load.job = t.job
			t.ctx, m.load.cancel = context.WithCancel(ctx)
			l.tables = append(l.tables, t)
		}
	}
	return l
}

// run returns when every chunk is read, or ctx has ended.
func (l *loader) run() {
	jobs := make(chan chunkJob)
	var workers sync.WaitGroup
	for range l.workers {
		workers.Go(func() {
			for job := range jobs {
				e, err := l.read(job)
				l.report(job.table, e, err)
			}
		})
	}
	settled := false
	for _, t := range l.tables {
		var err error
		// A load that has planned a chunk has waited for its low watermark, and
		// a view has an exact one.
		if !settled && !t.from.View && !t.from.Planned && t.from.Cursor == "" {
			err = l.source.Settle(t.ctx)
			settled = err == nil
		}
		if err == nil {
			err = l.plan(t, jobs)
		}
		l.report(t, loadEvent{kind: loadPlanned}, err)
	}
	close(jobs)
	workers.Wait()
}

// report sends the event, or the error in its place, unless the table's chunks
// are no longer wanted.
func (l *loader) report(t loadingTable, e loadEvent, err error) {
	if t.ctx.Err() != nil {
		return
	}
	if err != nil {
		e = loadEvent{kind: loadFailed, err: err}
	}
	e.mirror = t.mirror
	select {
	case l.events <- e:
	case <-t.ctx.Done():
	}
}

func (l *loader) plan(t loadingTable, jobs chan<- chunkJob) error {
	for _, chunk := range t.from.Pending {
		jobs <- chunkJob{t, chunk}
	}
	for cursor := t.from.Cursor; !t.from.Planned; {
		chunk, next, err := t.shape.NextChunk(t.ctx, t.chunks, cursor, l.chunkRows)
		if err != nil || chunk == "" {
			return err
		}
		l.report(t, loadEvent{kind: chunkIssued, chunk: chunk, cursor: next}, nil)
		jobs <- chunkJob{t, chunk}
		cursor = next
	}
	return nil
}

func (l *loader) read(job chunkJob) (loadEvent, error) {
	t := job.table
	e := loadEvent{kind: chunkRead, chunk: job.chunk, nulled: make([]int64, len(t.shape.Schema.Columns))}
	shard, chunk, err := t.shape.OpenChunk(job.chunk)
	if err != nil {
		return e, err
	}
	w := t.format.NewWriter(t.ctx, l.memory/2)
	defer w.Abort()
	rows, flush := reading.Batched(shard.Input, min(l.memory/8, mostChunkBatch), func(r *buffer.Record) error {
		t.job.Add(int64(r.Len()))
		l.monitor.Loaded(r.Len())
		applied, err := shard.Apply(r)
		if err != nil {
			return err
		}
		for i, n := range nulledIn(applied.Record) {
			e.nulled[i] += n
		}
		if t.shape.Changelog {
			return t.addRead(w, shard, applied)
		}
		return w.Add(applied.Record, applied.Matching())
	})
	err = t.chunks.ReadChunk(t.ctx, shard.Table, chunk, l.limit.Rows(t.ctx, reading.Checked(rows, shard.Table.Name, l.budget)))
	if err == nil {
		err = flush()
	}
	if err == nil {
		e.files, err = w.Close()
	}
	return e, err
}
