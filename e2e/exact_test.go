package e2e

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/apache/iceberg-go/table"
)

const (
	documentCount = 3000
	accountCount  = 1000
	openingFunds  = 100
)

// largeValue is long enough to be stored out of line, and differs for each n.
func largeValue(n int) string { return fmt.Sprintf("repeat('%08d', 600)", n) }

// createDocuments makes a table in which every tenth row has a large value, and
// returns a workload of inserts, updates, deletes and key changes all over it.
func createDocuments(db *database) func(*rand.Rand) []string {
	db.exec("CREATE TABLE documents (id bigint PRIMARY KEY, n int, body " + db.dialect.largeText + ")")
	if db.dialect.omitLarge != "" {
		db.exec(fmt.Sprintf(db.dialect.omitLarge, "documents", "body"))
	}
	var live, free []int
	db.fill("documents", documentCount, func(i int) string {
		live, free = append(live, 2*i), append(free, 2*i+1)
		if i%10 == 0 {
			return fmt.Sprintf("%d, 0, %s", 2*i, largeValue(i))
		}
		return fmt.Sprintf("%d, 0, 'small'", 2*i)
	})
	hot := 0 // a few rows change again and again, and their old keys are used again
	return func(r *rand.Rand) (statements []string) {
		for range 1 + r.IntN(4) {
			l, f := r.IntN(len(live)), r.IntN(len(free))
			if hot++; hot%2 == 0 {
				l, f = 10*r.IntN(8)+9, r.IntN(8)
			}
			switch r.IntN(6) {
			case 0:
				statements = append(statements, fmt.Sprintf("DELETE FROM documents WHERE id = %d", live[l]),
					fmt.Sprintf("INSERT INTO documents VALUES (%d, 0, %s)", free[f], largeValue(r.IntN(1e6))))
				live[l], free[f] = free[f], live[l]
			case 1, 2:
				statements = append(statements, fmt.Sprintf("UPDATE documents SET id = %d WHERE id = %d", free[f], live[l]))
				live[l], free[f] = free[f], live[l]
			case 3:
				statements = append(statements, fmt.Sprintf("UPDATE documents SET body = %s WHERE id = %d", largeValue(r.IntN(1e6)), live[l]))
			default:
				statements = append(statements, fmt.Sprintf("UPDATE documents SET n = n + 1 WHERE id = %d", live[l]))
			}
		}
		return statements
	}
}

// createAccounts returns a workload that keeps the number of accounts and the
// sum of their balances.
func createAccounts(db *database) func(*rand.Rand) []string {
	db.exec("CREATE TABLE accounts (id bigint PRIMARY KEY, balance bigint)")
	ids := make([]int, accountCount)
	db.fill("accounts", accountCount, func(i int) string {
		ids[i-1] = i
		return fmt.Sprintf("%d, %d", i, openingFunds)
	})
	next := accountCount
	return func(r *rand.Rand) []string {
		from, to, amount := r.IntN(accountCount), r.IntN(accountCount), 1+r.IntN(50)
		statements := []string{
			fmt.Sprintf("UPDATE accounts SET balance = balance - %d WHERE id = %d", amount, ids[from]),
			fmt.Sprintf("UPDATE accounts SET balance = balance + %d WHERE id = %d", amount, ids[to]),
		}
		if next++; r.IntN(5) == 0 {
			statements, ids[to] = append(statements, fmt.Sprintf("UPDATE accounts SET id = %d WHERE id = %d", next, ids[to])), next
		}
		return statements
	}
}

func balanced(rows [][]string) error {
	total := 0
	for _, row := range rows {
		balance, err := strconv.Atoi(row[1])
		if err != nil {
			return err
		}
		total += balance
	}
	if len(rows) != accountCount || total != accountCount*openingFunds {
		return fmt.Errorf("%d accounts hold %d, want %d that hold %d", len(rows), total, accountCount, accountCount*openingFunds)
	}
	return nil
}

// wantBalancedHistory checks every snapshot that main has pointed at.
func (p *pipeline) wantBalancedHistory(atLeast int) {
	p.t.Helper()
	accounts, n := p.load("accounts"), 0
	for entry := range accounts.SnapshotLogs() {
		rows, err := accounts.scan(p.t.Context(), table.WithSnapshotID(entry.SnapshotID))
		must(p.t, err)
		summary := accounts.SnapshotByID(entry.SnapshotID).Summary.Properties
		if err := balanced(rows); err != nil || summary["lakefeed.exact"] != "true" {
			p.t.Fatalf("snapshot %d of main, %v: %v", n, summary, err)
		}
		n++
	}
	if n < atLeast {
		p.t.Fatalf("main has had %d snapshots, want at least %d", n, atLeast)
	}
}

// slowLoad makes a load of n rows take about three seconds, in twenty chunks or
// as many as the source's pages allow.
func slowLoad(n int) []string {
	return []string{"load.workers: 2", fmt.Sprintf("load.chunk_rows: %d", n/20), fmt.Sprintf("source.read_limit.rows_per_second: %d", n/3)}
}

func testWritesAroundTheLoad(t *testing.T, d *dialect) { writeAroundTheLoad(d.create(t)) }

func writeAroundTheLoad(db *database) *pipeline {
	t := db.t
	writes := db.keepWriting(1, createDocuments(db))
	writes.await(20)
	// The stream shares the limit, and must be able to outrun the workload.
	p := onMinIO(db, append(slowLoad(documentCount), "source.read_limit.rows_per_second: 2500", "commit.interval: 300ms")...)
	running := p.start()

	// Frozen between chunks, it meets writes to rows that it has read and has not.
	running.awaitLog("loaded a chunk", 2)
	running.signal(syscall.SIGSTOP)
	if s := p.status("documents"); s.Load == nil || s.Load.Rows == 0 || s.Load.Rows >= documentCount || s.SnapshotID != 0 {
		t.Fatalf("want a load in progress and nothing on main, got %+v %+v", s, s.Load)
	}
	writes.await(150)
	running.signal(syscall.SIGCONT)

	running.awaitLog("published", 1) // while the keys keep changing
	writes.await(100)
	writes.stop()
	p.awaitEqual("documents")
	running.stop()
	p.wantLoads("documents", 1)
	return p
}

func testEverySnapshotBalances(t *testing.T, d *dialect) {
	db := d.create(t)
	writes := db.keepWriting(2, createAccounts(db))
	p := onMinIO(db, "load.chunk_rows: 50")
	running := p.start()
	running.awaitLog("published", 1)
	running.awaitMore("committed", 15)
	running.stop() // in the middle of the writes
	writes.stop()
	p.once()
	p.equal("accounts")
	p.wantBalancedHistory(15)
}

func testKillInTheLoad(t *testing.T, d *dialect) {
	const rows = 20_000
	db := d.create(t)
	db.exec("CREATE TABLE items (id bigint PRIMARY KEY, label varchar(40))")
	db.fill("items", rows, func(i int) string { return fmt.Sprintf("%d, 'item %d'", i*i, i) })
	p := onMinIO(db, slowLoad(rows)...)
	var done int64
	for range 2 {
		running := p.start()
		running.awaitLog("loaded a chunk", 3)
		running.kill()
		s := p.status("items")
		if s.Load == nil || s.Load.Rows <= done || s.Load.Rows >= rows {
			t.Fatalf("want more than %d rows of an unfinished load, got %+v", done, s.Load)
		}
		done = s.Load.Rows
	}

	// Each chunk that a process reads whole is logged with its rows.
	read := int64(0)
	for line := range strings.Lines(p.once()) {
		if _, counts, ok := strings.Cut(line, " rows="); ok && strings.Contains(line, "loaded a chunk") {
			n, err := strconv.ParseInt(strings.Fields(counts)[0], 10, 64)
			must(t, err)
			read += n
		}
	}
	if read != rows-done {
		t.Errorf("the last process read %d rows, want the %d that were left", read, rows-done)
	}
	p.equal("items")
	p.wantLoads("items", 1)
	if deletes := p.load("items").summary("total-delete-files"); deletes != "0" {
		t.Errorf("a table with no updates has %s delete files", deletes)
	}
}

func testKillInTheStream(t *testing.T, d *dialect) {
	db := d.create(t)
	transfer, edit := createAccounts(db), createDocuments(db)
	db.exec("CREATE TABLE journal (id bigint PRIMARY KEY)") // only inserts, so a replay would show
	entries := 0
	writes := db.keepWriting(3, func(r *rand.Rand) []string {
		entries++
		return append(append(transfer(r), edit(r)...), fmt.Sprintf("INSERT INTO journal VALUES (%d)", entries))
	})
	p := onMinIO(db, "load.chunk_rows: 300", "commit.interval: 200ms")
	for i := range 6 {
		running := p.start()
		if i >= 2 { // the first kills come in the load
			running.awaitLog("committed", 2)
		}
		writes.await(int64(1 + 7*i)) // each at another point of a round
		running.kill()
	}
	writes.stop()
	p.once()
	p.equal("accounts", "documents", "journal")
	p.wantBalancedHistory(3)
	p.wantLoads("journal", 1)
}

func testTableAddedAtRestart(t *testing.T, d *dialect) {
	const rows = 8000
	db := d.create(t)
	transfers := createAccounts(db)
	db.exec("CREATE TABLE items (id bigint PRIMARY KEY, n int)")
	db.fill("items", rows, func(i int) string { return fmt.Sprintf("%d, 0", i) })
	p := onDisk(db, "source.tables: accounts")
	p.once()
	if _, err := p.tryLoad("items"); err == nil {
		t.Fatal("a table that is not selected was created")
	}

	writes := db.keepWriting(4, transfers)
	p.set(append(slowLoad(rows), "source.tables: [accounts, items]")...)
	running := p.start()
	running.awaitLog("loaded a chunk", 1)
	db.exec("UPDATE items SET n = 1 WHERE id % 100 = 0")
	running.awaitLog("published", 1)
	writes.stop()
	p.awaitEqual("accounts", "items")
	running.stop()
	p.wantLoads("accounts", 1)
	p.wantCommitsDuringLoad("accounts", "items")
}

// wantCommitsDuringLoad checks that one table committed while the other's last
// load was under way.
func (p *pipeline) wantCommitsDuringLoad(streaming, loading string) {
	p.t.Helper()
	var first, last int64
	for _, s := range p.load(loading).Snapshots() {
		if s.ParentSnapshotID == nil {
			first = s.TimestampMs
		}
		if s.Summary.Properties["lakefeed.load"] != "" {
			last = s.TimestampMs
		}
	}
	for _, s := range p.load(streaming).Snapshots() {
		if first < s.TimestampMs && s.TimestampMs < last {
			return
		}
	}
	p.t.Fatalf("%s made no commit while %s was loading", streaming, loading)
}

func testTransactionLargerThanMemory(t *testing.T, d *dialect) {
	const rows = 5000 // of 4,800 bytes, three times the size of a round
	db := d.create(t)
	createDocuments(db)
	p := onMinIO(db, "memory: 64MiB", "maintenance.enabled: false")
	p.once()
	before := p.load("documents")

	var statements []string
	for from := 0; from < rows; from += 500 {
		var tuples []string
		for i := from; i < from+500; i++ {
			tuples = append(tuples, fmt.Sprintf("(%d, 0, %s)", 100_000+i, largeValue(i)))
		}
		statements = append(statements, "INSERT INTO documents VALUES "+strings.Join(tuples, ", "))
	}
	// These hit the transaction's own rows, in files that are not committed yet.
	must(t, db.transact(append(statements, "UPDATE documents SET n = 1 WHERE id % 4 = 0", "DELETE FROM documents WHERE id % 7 = 0",
		"UPDATE documents SET id = id + 100000 WHERE id % 10 = 0 AND id >= 100000")...))
	p.once()
	p.equal("documents")
	after := p.load("documents")
	if n := len(after.Snapshots()) - len(before.Snapshots()); n != 1 {
		t.Errorf("the transaction made %d snapshots, want 1", n)
	}
	if sets := after.LastSequenceNumber() - before.LastSequenceNumber(); sets < 3 {
		t.Errorf("the transaction was written in %d sets, want it split in at least 3", sets)
	}
}

func testLostConnection(t *testing.T, d *dialect) {
	db := d.create(t)
	writes := db.keepWriting(5, createAccounts(db))
	p := onDisk(db)
	running := p.start()
	running.awaitLog("published", 1)
	for i := range 2 {
		running.awaitMore("committed", 2)
		d.disconnect(t, db)
		running.awaitLog("following the source", 2+i)
	}
	running.awaitMore("committed", 1)
	writes.stop()
	p.awaitEqual("accounts")
	running.stop()
	p.wantBalancedHistory(4)
	p.wantLoads("accounts", 1)
}
