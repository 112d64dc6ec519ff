package simulation

import (
	"flag"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"lakefeed/internal/maintain"
)

var (
	firstSeed  = flag.Uint64("first-seed", 1, "the first seed of the simulation")
	seeds      = flag.Uint64("seeds", 500, "how many seeds to simulate")
	traceLines = flag.Int("trace-lines", 60, "how many steps a failure prints")
)

// inBubble runs a test on a fake clock.
func inBubble(t *testing.T, test func(*testing.T)) {
	// Pooled compressors hold channels, which must not pass from one bubble to the next.
	runtime.GC()
	runtime.GC()
	defer debug.SetGCPercent(debug.SetGCPercent(400))
	synctest.Test(t, test)
}

func (w *world) chance(oneIn int) bool { return w.random.IntN(oneIn) == 0 }

// write is the source's own activity.
func (w *world) write() {
	if w.chance(12) {
		w.db.transact(w.random, 1+w.random.IntN(1+w.random.IntN(12)))
		w.note("transaction %d", len(w.db.log))
	}
	if w.chance(25) {
		w.db.visible = min(w.db.visible+1+w.random.IntN(3), len(w.db.log))
	}
}

// meddle is what operators and other engines do.
func (w *world) meddle() error {
	i := w.random.IntN(4) / 3
	switch n := w.random.IntN(1200); {
	case len(w.writers) == 0:
		if n%4 == 0 {
			w.repartition()
		}
		if n%5 == 0 && len(w.commands) == 0 && len(w.delayed) == 0 {
			w.note("two days pass")
			time.Sleep(48 * time.Hour)
		}
		w.startWriter(n%7 == 0)
	case n < 2:
		w.note("kill")
		w.writers[0].kill()
	case n < 3:
		w.note("stop")
		w.writers[0].stop()
	case n < 5 && len(w.writers) == 1:
		w.troubled = true
		w.writers[0].pausedUntil = w.step + w.random.IntN(150)
		w.startWriter(false)
	case n < 6:
		return w.requestReload(i)
	case n < 7:
		w.note("roll %s back", w.audit.names[i])
		return w.rollBack(i)
	case n < 10:
		w.note("expire %s from outside", w.audit.names[i])
		return w.expireAll(i)
	case n < 15:
		w.note("plan a compaction of %s from outside", w.audit.names[i])
		commit, err := w.planCompaction(i)
		if commit != nil {
			w.delayed = append(w.delayed, commit)
		}
		return err
	case n < 20 && len(w.commands) == 0:
		w.startMaintain(i, maintain.Depth(n%3))
	case n%40 == 0 && len(w.delayed) > 0:
		return w.runDelayed()
	}
	return nil
}

func (w *world) randomFault(c *call) fault {
	oneIn := 400
	if strings.HasPrefix(c.name, commitStep) {
		oneIn = 25
	}
	if !w.chance(oneIn) {
		return none
	}
	f := refused + fault(w.random.IntN(int(crashed)))
	w.tally[f.String()]++
	return f
}

func simulate(w *world) error {
	defer w.halt()
	for range 80 + w.random.IntN(1+w.random.IntN(600)) {
		w.write()
		if err := w.meddle(); err != nil {
			return err
		}
		synctest.Wait()
		if err := w.audit.check(); err != nil {
			return err
		}
		if err := w.tick(w.randomFault); err != nil {
			return err
		}
	}
	return w.finish()
}

func TestSeeds(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		tally := map[string]int{}
		for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
			w := newWorld(seed, tally)
			if err := simulate(w); err != nil {
				t.Errorf("%s\n\nseed %d: %v\nrepeat it with: go test ./simulation -run 'Seeds$' -first-seed %[2]d -seeds 1 -count 20", w.lastSteps(), seed, err)
				if tally["failure"]++; tally["failure"] == 10 {
					return
				}
			}
			for _, line := range w.trace {
				if strings.Contains(line, "resuming a load") {
					tally["resumed load"]++
				}
			}
		}
		t.Log(tally)
		for _, event := range []string{"refused", "unanswered", "late", "denied", "crashed", "fenced", "resumed load", "reload", "rollback",
			"foreign compaction", "foreign expiry", "maintain at depth 0", "maintain at depth 1", "maintain at depth 2"} {
			if tally[event] == 0 && *seeds >= 200 {
				t.Errorf("no seed had a %s", event)
			}
		}
	})
}

// One load and some rounds are run again for each of their calls, with a fault in that call.
func TestEachStepFailsInTurn(t *testing.T) {
	const calls, seed = 160, 3
	inBubble(t, func(t *testing.T) {
		for failing := range calls {
			for _, f := range []fault{refused, unanswered, crashed} {
				w, made := newWorld(seed, map[string]int{}), 0
				choose := func(*call) fault {
					if made++; made == failing+1 {
						return f
					}
					return none
				}
				var err error
				for err == nil && made < failing+30 {
					if w.write(); len(w.writers) == 0 {
						w.startWriter(false)
					}
					err = w.tick(choose)
				}
				if err == nil {
					err = w.finish()
				}
				if w.halt(); err != nil {
					t.Fatalf("%s\n\nseed %d with call %d %s: %v", w.lastSteps(), seed, failing, f, err)
				}
			}
		}
	})
}
