package simulation

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing/synctest"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"lakefeed/buffer"
	"lakefeed/catalog"
	"lakefeed/internal/config"
	"lakefeed/internal/maintain"
	"lakefeed/internal/pipeline"
	"lakefeed/lake"
)

// mostFinalSteps is far more than a run needs that nothing disturbs.
const mostFinalSteps = 20_000

// world is one seed's source, lake, processes and user.
type world struct {
	*scheduler
	audit  *auditor
	config *config.Config
	step   int

	started  int
	writers  []*process
	commands []*process
	// reloads counts the reasons that each table was given to be loaded afresh.
	reloads [2]int
	// troubled says that a writer may have met another, or an error that lasts.
	troubled bool
	tally    map[string]int
}

func newWorld(seed uint64, tally map[string]int) *world {
	r := rand.New(rand.NewPCG(seed, 0))
	w := &world{tally: tally, scheduler: &scheduler{random: r, db: newDatabase(r),
		lake: &memoryLake{files: map[string]storedFile{}, tables: map[catalog.Name]table.Metadata{}}}}
	w.audit = &auditor{reader: newReader(w.lake), db: w.db, names: [2]catalog.Name{lakeName(0), lakeName(1)}, loads: [2]map[int64]bool{{}, {}}}
	w.config = &config.Config{Name: ledgerName.Table, PositionDeletes: r.IntN(5) == 0,
		Load:   config.Load{Workers: 1 + r.IntN(2), ChunkRows: 5 + r.Int64N(8), Consistent: r.IntN(8) == 0},
		Commit: config.Commit{Interval: 20 * time.Millisecond, Timeout: time.Minute},
		// The smaller budget writes most transactions out in parts.
		Memory:      []buffer.Budget{20 << 10, 1 << 20, 1 << 20}[r.IntN(3)],
		Maintenance: config.Maintenance{Enabled: true, Keep: []time.Duration{200 * time.Millisecond, time.Hour}[r.IntN(2)]}}
	w.repartition()
	return w
}

func (w *world) repartition() {
	if w.audit.merge != nil {
		return
	}
	changed := *w.config
	changed.Rules = nil
	if w.random.IntN(6) == 0 {
		field, _ := lake.ParsePartitionField("bucket(2, n)")
		changed.Rules = config.Rules{{PartitionBy: []lake.PartitionField{field}}}
	}
	w.config = &changed
}

func (w *world) launch(command func(context.Context, *process) error) *process {
	ctx, stop := context.WithCancel(context.Background())
	w.started++
	p := &process{scheduler: w.scheduler, id: w.started, stop: stop, exited: make(chan error, 1)}
	go func() { p.exited <- command(ctx, p) }()
	synctest.Wait()
	return p
}

// logLines puts a process's log into the trace.
type logLines struct{ *process }

func (l logLines) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, message, _ := strings.Cut(string(line), " msg=")
	l.note("%d logs %s", l.id, strings.TrimSpace(message))
	return len(line), nil
}

func (w *world) startWriter(once bool) {
	w.note("start a writer, once=%t", once)
	settings := w.config
	w.writers = append(w.writers, w.launch(func(ctx context.Context, p *process) error {
		return (&pipeline.Pipeline{Config: settings, Source: source{process: p}, Catalog: client{p}.catalog(),
			Log: slog.New(slog.NewTextHandler(logLines{p}, nil))}).Run(ctx, once)
	}))
}

func (w *world) startMaintain(i int, depth maintain.Depth) {
	w.note("maintain %s at depth %d", w.audit.names[i], depth)
	settings := w.config
	w.commands = append(w.commands, w.launch(func(ctx context.Context, p *process) error {
		_, err := maintain.Table(ctx, client{p}.catalog(), settings, w.audit.names[i], depth, nil)
		if err == nil {
			p.mu.Lock()
			defer p.mu.Unlock()
			w.tally[fmt.Sprint("maintain at depth ", depth)]++
		}
		return err
	}))
}

func (w *world) requestReload(i int) error {
	if w.lake.tables[ledgerName] == nil {
		return nil
	}
	w.note("ask for a reload of %s", w.audit.names[i])
	w.tally["reload"]++
	w.reloads[i]++
	_, err := w.lake.commit(ledgerName, nil, []table.Update{
		table.NewSetPropertiesUpdate(iceberg.Properties{fmt.Sprint("lakefeed.reload.", w.step): w.audit.names[i].String()})})
	return err
}

// reap takes the processes that have exited, and objects to a writer that gave
// up without a reason.
func (w *world) reap() (failure error) {
	w.commands = slices.DeleteFunc(w.commands, func(p *process) bool { return len(p.exited) > 0 })
	w.writers = slices.DeleteFunc(w.writers, func(p *process) bool {
		if len(p.exited) == 0 {
			return false
		}
		err := <-p.exited
		w.note("%d exits with %v", p.id, err)
		if errors.Is(err, lake.ErrFenced) {
			w.tally["fenced"]++
		}
		if err != nil && !p.dead && p.followed() && !w.troubled {
			failure = fmt.Errorf("a writer gave up: %w", err)
		}
		w.troubled = w.troubled || len(w.delayed) > 0 // a commit of its that lands late fences the next
		return true
	})
	return failure
}

// followed reports whether the process got as far as the stream. Before that it
// reports any error at once.
func (p *process) followed() bool {
	prefix := fmt.Sprint(p.id, ` logs "following the source"`)
	return slices.ContainsFunc(p.trace, func(line string) bool { return strings.HasPrefix(line, prefix) })
}

// tick is one step of the world, and the check after it.
func (w *world) tick(choose func(*call) fault) error {
	w.step++
	w.advance(w.step, choose)
	if err := w.reap(); err != nil {
		return err
	}
	return w.audit.check()
}

func (w *world) runDelayed() error {
	i := w.random.IntN(len(w.delayed))
	effect := w.delayed[i]
	w.delayed = slices.Delete(w.delayed, i, i+1)
	w.note("a delayed commit is tried")
	return errors.Join(effect(), w.audit.check())
}

// halt kills every process and waits for it.
func (w *world) halt() {
	for _, p := range slices.Concat(w.writers, w.commands) {
		p.kill()
		<-p.exited
	}
	w.writers, w.commands = nil, nil
	synctest.Wait()
}

// finish runs the pipeline once, undisturbed, which must leave all in order.
func (w *world) finish() error {
	w.halt()
	for len(w.delayed) > 0 {
		if err := w.runDelayed(); err != nil {
			return err
		}
	}
	w.troubled = false
	w.startWriter(true)
	for last, limit := w.writers[0], w.step+mostFinalSteps; len(w.writers) > 0; {
		if err := w.tick(noFault); err != nil {
			return err
		}
		if w.step > limit || len(w.writers) == 0 && !last.followed() {
			return errors.New("the last run did not finish")
		}
	}
	if w.audit.merge != nil {
		return w.audit.finishMerged()
	}
	for i := range tableNames {
		s := w.lake.tables[w.audit.names[i]].CurrentSnapshot()
		got, err := w.audit.rows(s)
		if want := w.db.history[len(w.db.log)][i]; err != nil || !maps.Equal(got, want) {
			return errors.Join(err, fmt.Errorf("table %s ends with %v, want %v", w.audit.names[i], got, want))
		}
		if left := s.Summary.Properties["total-equality-deletes"]; left != "0" {
			return fmt.Errorf("table %s ends with %s equality deletes", w.audit.names[i], left)
		}
		if w.reloads[i] == 0 && !w.config.Load.Consistent && len(w.audit.loads[i]) != 1 {
			return fmt.Errorf("table %s was loaded %d times with no reason", w.audit.names[i], len(w.audit.loads[i]))
		}
	}
	return nil
}

func (w *world) lastSteps() string {
	return strings.Join(w.trace[max(len(w.trace)-*traceLines, 0):], "\n")
}
