package oracle

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"lakefeed/capture"
	modeled "lakefeed/testenv/model/oracle"
)

const (
	plainTable = "CREATE TABLE t (id NUMBER(9) PRIMARY KEY, v VARCHAR2(4000))"
	lobTable   = "CREATE TABLE t (id NUMBER(9) PRIMARY KEY, n NUMBER(9), body CLOB)"
	begin      = "SET TRANSACTION READ WRITE"
)

var cluster = modeled.Options{Pluggable: true, Threads: 2, LogRecords: 25}

// Three sessions interleave on tables of their own, with all the ways of taking
// a change back. The follower stops at commits and resumes from its offset.
func TestRandomTransactions(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			db, r := start(t, cluster), rand.New(rand.NewPCG(seed, 0))
			var sessions []*application
			for i := range 3 {
				db.exec(fmt.Sprintf("CREATE TABLE t%d (id NUMBER(9) PRIMARY KEY, n NUMBER(9), body CLOB)", i))
				sessions = append(sessions, db.session())
				sessions[i].exec(begin, "SAVEPOINT s")
			}
			f := db.follow("T0", "T1", "T2")
			f.tables[1].Before = true
			for step := range 400 {
				i := r.IntN(3)
				for _, statement := range randomStatements(r, step) {
					if _, err := sessions[i].ExecContext(t.Context(), strings.ReplaceAll(statement, "@", fmt.Sprint("t", i))); oraCode(err) != 1 {
						must(t, err)
					}
				}
				if r.IntN(40) == 0 {
					f.until = db.head()
					f.until.commit -= scn(r.IntN(20))
					must(t, f.runUntil(t.Context()))
				}
			}
			for _, s := range sessions {
				s.exec("COMMIT")
			}
			must(t, f.run())
			f.wantEqual()
		})
	}
}

func randomStatements(r *rand.Rand, step int) []string {
	id, body := r.IntN(8), fmt.Sprintf("RPAD('%d', %d, 'é''')", step, []int{5, 1900, 4500}[r.IntN(3)])
	return [][]string{
		{fmt.Sprintf("INSERT INTO @ VALUES (%d, %d, %s)", id, step, body)},
		{fmt.Sprintf("INSERT INTO @ VALUES (%d, 0, 'a'), (%d, 0, %s)", id, r.IntN(8), body)},
		{fmt.Sprintf("UPDATE @ SET body = %s WHERE id = %d", body, id)},
		{fmt.Sprintf("UPDATE @ SET n = %d, body = %s WHERE id < %d", step, body, id)},
		{fmt.Sprintf("UPDATE @ SET n = n + 1 WHERE id > %d", id)},
		{fmt.Sprintf("UPDATE @ SET id = %d WHERE id = %d", r.IntN(8), id)},
		{fmt.Sprintf("DELETE FROM @ WHERE id = %d", id)},
		{"SAVEPOINT s"},
		{"ROLLBACK TO s"},
		{[]string{"COMMIT", "COMMIT", "ROLLBACK"}[r.IntN(3)], begin, "SAVEPOINT s"},
	}[r.IntN(10)]
}

func TestOldRows(t *testing.T) {
	db := start(t, cluster, lobTable, "CREATE TABLE keyless (v NUMBER(9))", "INSERT INTO t VALUES (1, 1, 'a')")
	f := db.follow("T", "T", "KEYLESS")
	f.tables[1].Before, f.tables[2].Before = true, true
	db.exec("UPDATE t SET n = 2", "UPDATE t SET id = 3", "DELETE FROM t", "INSERT INTO keyless VALUES (NULL)", "UPDATE keyless SET v = 1", "TRUNCATE TABLE keyless")
	f.want("T update 1 2 ~", "T delete 1 1 ~", "T update 1 2 ~",
		"T delete 1 NULL NULL", "T move 3 2 ~", "T delete 1 2 ~", "T move 3 2 ~",
		"T delete 3 NULL NULL", "T delete 3 2 ~",
		"KEYLESS insert NULL", "KEYLESS delete NULL", "KEYLESS move 1", "KEYLESS truncate NULL")
	if db.table("T").PartialRows == "" || db.table("KEYLESS").PartialRows != "" {
		t.Error("only the table with a LOB has partial rows")
	}
}

// The later subscription has its own definition, and its own open transaction.
func TestTableSubscribedTwice(t *testing.T) {
	db := start(t, cluster, plainTable)
	f := db.follow("T", "T")
	db.exec("INSERT INTO t VALUES (1, 'a')", "ALTER TABLE t ADD w NUMBER(9)", begin, "INSERT INTO t VALUES (2, 'b', 2)")
	f.tables[1] = capture.Subscription{Table: db.table("T"), After: db.head()}
	db.exec("COMMIT")
	f.want("T insert 1 a", "T evolve [0 1 -1]", "T insert 2 b 2", "T insert 2 b 2")
}

func TestTransactionOpenAtTheStart(t *testing.T) {
	db := start(t, cluster, plainTable, "CREATE TABLE other (id NUMBER(9) PRIMARY KEY)")
	for id := range 40 { // the server does not know the start of one of them
		db.exec(begin, fmt.Sprintf("INSERT INTO t VALUES (%d, 'early')", id), "ALTER SYSTEM SWITCH LOGFILE")
		f := db.follow("T")
		db.exec("COMMIT", "INSERT INTO other VALUES ("+fmt.Sprint(id)+")")
		f.want(fmt.Sprintf("T insert %d early", id))
	}
}

func TestCommitsAtOneSCN(t *testing.T) {
	db := start(t, modeled.Options{Threads: 2}, plainTable)
	f := db.follow("T")
	for id := range 20 {
		db.exec(fmt.Sprintf("INSERT INTO t VALUES (%d, 'a')", id))
	}
	from := f.offset
	must(t, f.run())
	all, commits := f.events, f.commits
	if len(all) != 20 || len(commits) >= 20 {
		t.Fatalf("%d changes came in %d commits, want 20 in fewer", len(all), len(commits))
	}
	var resumed []string
	f.offset = from
	clear(f.copies[0])
	for _, f.until = range commits {
		must(t, f.runUntil(t.Context()))
		resumed = append(resumed, f.events...)
	}
	wantLines(t, resumed, all...)
}

func TestTransactionLargerThanMemory(t *testing.T) {
	db := start(t, modeled.Options{}, plainTable, "CREATE TABLE n (i NUMBER(9))", "INSERT INTO n VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9)")
	f := db.follow("T")
	fill := func(thousands int) string {
		return fmt.Sprintf("INSERT INTO t SELECT %d + a.i * 100 + b.i * 10 + c.i, RPAD('x', 4000, 'y') FROM n a, n b, n c", 1000*thousands)
	}
	// The savepoint lies in the file by the time that it is rolled back to.
	db.exec(begin, fill(0), "SAVEPOINT s", fill(1), fill(2), "ROLLBACK TO s", "DELETE FROM t WHERE id > 1")
	spilled := false
	f.idle = func(position) {
		st := f.stream.(*stream)
		for _, open := range st.open {
			spilled = spilled || open.onDisk > 0
		}
		if st.memory > bufferMemory {
			t.Errorf("the transactions hold %d bytes", st.memory)
		}
	}
	f.want()
	db.exec("COMMIT")
	if must(t, f.run()); !spilled || len(f.events) != 1998 {
		t.Errorf("%d changes were delivered, and a file was used: %t", len(f.events), spilled)
	}
	f.wantEqual()
}

func TestKeysPassedFromRowToRow(t *testing.T) {
	db := start(t, cluster, plainTable)
	f := db.follow("T")
	db.exec("INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c')")
	must(t, f.run())
	db.exec("UPDATE t SET id = id + 1")
	f.want("T delete 3 NULL", "T move 4 c", "T delete 2 NULL", "T move 3 b", "T delete 1 NULL", "T move 2 a")
	db.exec(begin, "UPDATE t SET id = 6 - id", "UPDATE t SET v = 'd' WHERE id = 4", "UPDATE t SET id = id + 1", "DELETE FROM t WHERE id = 3", "COMMIT")
	must(t, f.run())
	f.wantEqual()
	// The second statement is cut where it meets the row of the first.
	db.exec("INSERT INTO t VALUES (9, 'e')", begin, "UPDATE t SET id = 6 WHERE id = 9", "UPDATE t SET id = id + 1", "COMMIT")
	wantStale(t, f.run(), reasonCollision)
}

func TestKeysSwappedWithoutTheirLOBs(t *testing.T) {
	db := start(t, cluster, lobTable, "INSERT INTO t VALUES (1, 0, 'a'), (2, 0, 'b')")
	f := db.follow("T")
	db.exec("UPDATE t SET id = 3 - id")
	wantStale(t, f.run(), reasonCollision)
}

func TestDeferrableKey(t *testing.T) {
	db := start(t, cluster, "CREATE TABLE t (id NUMBER(9) PRIMARY KEY DEFERRABLE, v CHAR(1))", "INSERT INTO t VALUES (1, 'a')")
	f := db.follow("T")
	db.exec("UPDATE t SET v = 'b'")
	if f.want("T delete 1 a", "T update 1 b"); !f.tables[0].Schema.DeferredKey {
		t.Error("the key is not marked as deferred")
	}
}

func TestLOBChangedInPart(t *testing.T) {
	const appendTail = "DECLARE l CLOB; BEGIN SELECT body INTO l FROM t WHERE id = 1 FOR UPDATE; DBMS_LOB.WRITEAPPEND(l, 1, '+'); END;"
	db := start(t, cluster, lobTable)
	f := db.follow("T")
	db.exec(begin, "INSERT INTO t VALUES (1, 0, '😀')", appendTail, "COMMIT", appendTail, "UPDATE t SET body = 'later'")
	f.want("T insert 1 0 😀+", "T update 1 0 😀++", "T update 1 0 later")
	db.exec(appendTail)
	db.ExpireUndo()
	wantStale(t, f.run(), "ORA-01555")
}

func TestRowsThatDoNotStoreADefault(t *testing.T) {
	db := start(t, cluster, plainTable, "INSERT INTO t VALUES (1, 'a')", "ALTER TABLE t ADD flag NUMBER(1) DEFAULT 7")
	f := db.follow("T")
	db.exec("UPDATE t SET v = NULL", "UPDATE t SET flag = NULL", "INSERT INTO t VALUES (2, 'b', 3)", "ALTER TABLE t LOGGING")
	f.want("T update 1 NULL ~", "T update 1 NULL NULL", "T insert 2 b 3")
}

func TestWhatTheLogCannotExpress(t *testing.T) {
	const id, insert = "AAAR+oAAFAAAARfACG", `insert into "APP"."T"("ID","V") values ('1','a');`
	for reason, rows := range map[string][]modeled.Row{
		"operation 255":           {{Operation: 255, Status: 2, SQL: "Unsupported"}},
		"operation 70":            {{Operation: 70}},
		"operation 92":            {{Operation: 92}},
		`a value of column "V"`:   {{Operation: 1, SQL: `insert into "APP"."T"("ID","V") values ('1',Unsupported Type);`}},
		"cannot be read":          {{Operation: 1, SQL: `insert into "APP"."T"("ID","V") values ('1','it's secret');`}},
		"does not vouch":          {{Operation: 1, Status: 3, SQL: insert}},
		"lacks the key":           {{Operation: 3, SQL: `update "APP"."T" set "V" = 'secret';`}},
		"lacks values":            {{Operation: 1, SQL: `insert into "APP"."T"("V") values ('secret');`}},
		"not in the form":         {{Operation: 1, SQL: `insert into "APP"."T"("ID") values ('secret');`}},
		"that the table does not": {{Operation: 1, SQL: `insert into "APP"."T"("ID","W") values ('1','a');`}},
		"column 3 of its 2":       {{Operation: 1, Status: 2, SQL: `insert into "APP"."T"("COL 3") values (NULL);`}},
		"does not say which":      {{Operation: 1, RowID: id, SQL: insert}, {Operation: 3, Undo: true, RowID: id}},
		"not say of which row":    {{Operation: 11, SQL: "dbms_lob.trim(loc_c, 0);"}},
		"exchange of a partition": {{Operation: 5, Table: "P", SQL: "alter table p exchange partition p1 with table app.t;"}},
	} {
		t.Run(reason, func(t *testing.T) {
			db := start(t, cluster, plainTable)
			f := db.follow("T")
			for i := range rows {
				if rows[i].Owner = "APP"; rows[i].Table == "" {
					rows[i].Table = "T"
				}
			}
			db.Inject(false, rows...)
			err := f.run()
			if wantStale(t, err, reason); strings.Contains(err.Error(), "secret") {
				t.Errorf("the error has a value: %v", err)
			}
			f.tables[0].After = db.head() // as after the reload
			f.want()
		})
	}
}

func TestTransactionWithNoEnd(t *testing.T) {
	db := start(t, cluster, plainTable)
	f := db.follow("T")
	db.Inject(true, modeled.Row{Operation: 1, Owner: "APP", Table: "T", SQL: `insert into "APP"."T"("ID") values ('0');`})
	for id := range 9 { // one of them takes its slot
		db.exec(fmt.Sprintf("INSERT INTO t VALUES (%d, 'a')", id+1))
	}
	wantStale(t, f.run(), "whether a transaction")
}

func TestValueThatNoLoadCouldMirror(t *testing.T) {
	db := start(t, cluster, "CREATE TABLE t (id NUMBER(9) PRIMARY KEY, n INTEGER)")
	f := db.follow("T")
	db.Inject(false, modeled.Row{Operation: 1, Owner: "APP", Table: "T", SQL: `insert into "APP"."T"("ID","N") values ('1','1E+40');`})
	if _, parked := errors.AsType[*capture.ParkError](f.run()); !parked {
		t.Error("the table is not parked")
	}
}

func TestDDLInTheLog(t *testing.T) {
	db := start(t, cluster, "CREATE TABLE t (gone NUMBER(9), id NUMBER(9) PRIMARY KEY, a NUMBER(9), b NUMBER(9))")
	f := db.follow("T")
	db.exec("INSERT INTO t VALUES (0, 1, 2, 3)", "ALTER TABLE t SET UNUSED COLUMN gone", "INSERT INTO t VALUES (2, 2, 3)",
		"ALTER TABLE t RENAME COLUMN a TO x", "ALTER TABLE t RENAME COLUMN b TO a", "CREATE INDEX i ON t (a)", "INSERT INTO t VALUES (3, 2, 3)",
		"ALTER TABLE t DROP COLUMN x", "INSERT INTO t VALUES (4, 3)", "ALTER TABLE t ADD (z DATE)")
	f.want("T insert 0 1 2 3", "T evolve [1 2 3]", "T insert 2 2 3", "T evolve [0 1 2]", "T evolve [0 1 2]", "T insert 3 2 3",
		"T evolve [0 2]", "T insert 4 3", "T evolve [0 1 -1]")
	if got, want := f.tables[0].Definition, db.table("T").Definition; got != want {
		t.Errorf("the log made the table\n%s\nand the dictionary has\n%s", got, want)
	}

	// A dropped table's rows have only its number, and come before the reload.
	db.exec("INSERT INTO t VALUES (5, 5, NULL)", "DROP TABLE t PURGE", plainTable)
	wantStale(t, f.run(), "dropped")
	wantLines(t, f.events, "T insert 5 5 NULL")
	if db.source.Drift(f.tables[0].Definition, db.table("T").Definition) == "" {
		t.Error("a recreated table has not drifted")
	}
}

func TestLOBsBehindDDL(t *testing.T) {
	for _, statement := range []string{"UPDATE t SET body = 'b'", "UPDATE t SET body = RPAD('b', 3000, 'b')"} {
		t.Run(statement, func(t *testing.T) {
			db := start(t, cluster, lobTable, "INSERT INTO t VALUES (1, 1, 'a')")
			f := db.follow("T")
			db.exec(statement, "ALTER TABLE t ADD x DATE")
			wantStale(t, f.run(), "LogMiner cannot show")
		})
	}
}

func TestKeyThatCameWithAnIndex(t *testing.T) {
	db := start(t, cluster, "CREATE TABLE t (id NUMBER(9) NOT NULL)")
	f := db.follow("T")
	db.exec("CREATE UNIQUE INDEX i ON t (id)")
	f.until = db.head()
	f.until.commit += 1e6
	wantStale(t, f.runUntil(t.Context()), "its key")
}
