package e2e

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

func testCases(t *testing.T, d *dialect) {
	files, err := filepath.Glob(filepath.Join("testdata", d.cases, "*.sql"))
	if must(t, err); len(files) == 0 {
		t.Fatal("there are no cases")
	}
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".sql"), func(t *testing.T) {
			t.Parallel()
			runCase(t, d, file)
		})
	}
}

// directives are a case's lines of one kind, by table.
type directives map[string]string

func runCase(t *testing.T, d *dialect, file string) {
	text, err := os.ReadFile(file)
	must(t, err)
	db := d.create(t)
	conn, err := db.Conn(t.Context())
	must(t, err)
	defer conn.Close()

	place := onMinIO
	if d.casesOnDisk {
		place = onDisk
	}
	followed := place(db, "maintenance.enabled: false") // so that readers meet the equality deletes
	followed.env = append(followed.env, "GOGC=off")     // a third of such a short run; the memory limit still holds
	expect, types, loads := directives{}, directives{}, directives{}
	for line := range strings.Lines(string(text)) {
		line = strings.ReplaceAll(strings.TrimSpace(line), "{schema}", db.schema)
		comment, isComment := strings.CutPrefix(line, "-- ")
		kind, rest, _ := strings.Cut(comment, " ")
		table, value, _ := strings.Cut(rest, ": ")
		switch known := (map[string]directives{"expect": expect, "types": types, "loads": loads})[kind]; {
		case line == "-- step":
			followed.once()
		case isComment && known != nil:
			known[table] = value
		case !isComment && line != "":
			if _, err := conn.ExecContext(t.Context(), line); err != nil {
				t.Fatalf("%s: %v", line, err)
			}
		}
	}
	followed.once()
	fresh := onDisk(db)
	fresh.once()

	for _, table := range db.column(d.tables) {
		if expect[table] == "" {
			expect[table] = followed.all(table)
		}
	}
	if len(expect) == 0 {
		t.Fatal("the case leaves no table to compare")
	}
	for _, p := range []*pipeline{followed, fresh} {
		for table, query := range expect {
			p.equals(table, query)
		}
		for table, want := range types {
			var got []string
			for _, f := range p.load(table).CurrentSchema().Fields() {
				name, _, _ := strings.Cut(strings.ReplaceAll(f.Type.String(), " ", ""), "<")
				got = append(got, name)
			}
			if strings.Join(got, " ") != want {
				t.Errorf("table %s has types %s, want %s", table, got, want)
			}
		}
	}
	followed.launch("maintain", "--full").exits(0)
	for table, query := range expect {
		must(t, followed.differs(table, query, strings.HasPrefix(filepath.Base(file), "types_")))
	}
	for table, want := range loads {
		n, err := strconv.Atoi(want)
		must(t, err)
		followed.wantLoads(table, n)
	}
}
