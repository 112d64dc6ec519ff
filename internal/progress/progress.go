// Package progress draws bars on a terminal.
package progress

import (
	"io"
	"strconv"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
)

// Bars has one for each job that is under way. It is safe for concurrent use,
// and nil draws nothing.
type Bars struct {
	out io.Writer

	mu     sync.Mutex
	screen *mpb.Progress // nil while there is no bar
	bars   map[string]*bar
}

type bar struct {
	*mpb.Bar
	estimate int64
}

// New returns bars that draw on a terminal.
func New(terminal io.Writer) *Bars { return &Bars{out: terminal, bars: map[string]*bar{}} }

// Write puts a line above the bars.
func (b *Bars) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.screen == nil {
		return b.out.Write(line)
	}
	return b.screen.Write(line)
}

// Job counts the rows of one piece of work.
type Job struct {
	bars *Bars
	name string
	// before were done by an earlier run, and do not count for the rate.
	before, estimate int64
}

// Job returns one whose bar appears with its first rows. The estimate may be
// zero, or too low.
func (b *Bars) Job(name string, done, estimate int64) Job { return Job{b, name, done, estimate} }

// Add counts more rows.
func (j Job) Add(rows int64) {
	b := j.bars
	if b == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.bars[j.name] == nil {
		b.bars[j.name] = j.draw()
	}
	shown := b.bars[j.name]
	shown.IncrInt64(rows)
	shown.SetTotal(max(shown.estimate, shown.Current()+1), false)
}

func (j Job) draw() *bar {
	if j.bars.screen == nil {
		j.bars.screen = mpb.New(mpb.WithOutput(j.bars.out), mpb.WithWidth(24))
	}
	began := time.Now()
	figures := decor.Any(func(s decor.Statistics) string {
		rate := float64(s.Current-j.before) / max(time.Since(began).Seconds(), 0.1)
		text := " " + humanize.Comma(s.Current) + " rows, " + humanize.Comma(int64(rate)) + "/s"
		if left := j.estimate - s.Current; left > 0 && rate > 0 {
			text += ", " + (time.Duration(float64(left)/rate) * time.Second).String() + " left"
		}
		return text
	})
	name := strconv.Quote(j.name) // a name may hold a terminal's control codes
	drawn := j.bars.screen.AddBar(0, mpb.PrependDecorators(decor.Name(name[1:len(name)-1]+" ")), mpb.AppendDecorators(figures))
	drawn.SetCurrent(j.before)
	return &bar{drawn, j.estimate}
}

// End removes the bar.
func (j Job) End() {
	b := j.bars
	if b == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if shown := b.bars[j.name]; shown != nil {
		shown.Abort(true)
		if delete(b.bars, j.name); len(b.bars) == 0 {
			b.screen.Wait()
			b.screen = nil
		}
	}
}
