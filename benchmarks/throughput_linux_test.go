package benchmarks

import (
	"fmt"
	"os"
	"testing"

	"lakefeed/testenv"
)

// BenchmarkThroughput times a load and two catch-ups beside the server's own
// client and Flink CDC. The contenders take turns, so that a change in the
// machine's speed falls on all.
func BenchmarkThroughput(b *testing.B) {
	for _, server := range []struct {
		name  string
		start func(*testing.B, string, int) *source
	}{{"postgres", startPostgres}, {"mysql", startMySQL}} {
		b.Run(server.name+"/sequential", func(b *testing.B) { throughput(server.start(b, sequentialKey, *rows), *peer, 100, 1) })
		b.Run(server.name+"/random", func(b *testing.B) { throughput(server.start(b, randomKey, *rows), 0, 100) })
	}
}

func throughput(s *source, peerRuns int, transactionSizes ...int) {
	defer quiet(s.b)
	s.fill(s)
	f := newFeed(s)
	var name string
	var client, ours, theirs []cost
	for range *repeats {
		n, cmd := s.reader(s)
		must(s.b, os.RemoveAll(f.lake.Warehouse))
		name, client, ours = n, append(client, measure(s.b, cmd)), append(ours, f.once(true))
	}
	flink := testenv.FlinkOptions{SourceURL: s.url, Table: "bench"}
	for range peerRuns {
		flink.Folder = s.b.TempDir()
		theirs = append(theirs, s.peerCost(testenv.FlinkLoad(s.b.Context(), flink, int64(s.rows))))
	}
	fmt.Printf("\n%s: a load of %d rows\n", s.b.Name(), s.rows)
	report(name, median(client), s.rows, median(client))
	report("lakefeed", median(ours), s.rows, median(client))
	if peerRuns > 0 {
		report("Flink CDC", median(theirs), s.rows, median(client))
	}

	for _, size := range transactionSizes {
		s.mark(s)
		restore, last := f.save(), s.catchUp(size)
		var client, bare, kept []cost
		for range *repeats {
			n, cmd := s.rewind(s)
			restore()
			name, client, bare = n, append(client, measure(s.b, cmd)), append(bare, f.once(false))
			s.rewind(s)
			restore()
			kept = append(kept, f.once(true))
		}
		fmt.Printf("%s: a catch-up of %d changes, %d to a transaction\n", s.b.Name(), s.rows/2, size)
		report(name, median(client), s.rows/2, median(client))
		if d, ok := s.dialect.(postgresDialect); ok {
			report("one peek inside COPY", measure(s.b, d.peek(s)), s.rows/2, median(client))
		}
		report("lakefeed, upkeep off", median(bare), s.rows/2, median(client))
		report("lakefeed, upkeep on", median(kept), s.rows/2, median(client))
		if peerRuns > 0 { // its log cannot be wound back
			report("Flink CDC", s.peerCost(testenv.FlinkCatchUp(s.b.Context(), flink, last)), s.rows/2, median(client))
		}
	}
	measure(s.b, f.command(true, "verify")) // which compares every value
}

func (s *source) peerCost(r testenv.FlinkResult, err error) cost {
	s.b.Helper()
	must(s.b, err)
	s.checkFile(r.Metadata)
	return cost{r.Elapsed, r.CPU, r.PeakRSS}
}
