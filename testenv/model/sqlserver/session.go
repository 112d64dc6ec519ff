package sqlserver

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"lakefeed/testenv/model"
)

// session is one connection.
type session struct {
	d           *Database
	user        string
	snapshot    bool
	lockTimeout time.Duration

	tx         *model.Tx // nil outside a transaction
	statements [][]model.Change
	pinned     int64 // the LSN that its snapshot shows, once it has read
	locker     bool
}

func (s *session) close() {
	s.d.store.Lock()
	defer s.d.store.Unlock()
	_ = s.end(false) // it fails only in a database that was dropped
}

// run runs a batch, which no other comes between unless it waits, and returns its last result.
func (s *session) run(batch string, parameters map[string]parameter) (result *relation, err error) {
	if before := s.d.Settings().Before; before != nil && s.user == Reader {
		before(batch)
	}
	s.d.store.Lock()
	defer s.d.store.Unlock()
	for _, statement := range split(batch) {
		s.d.runAgent()
		if result, err = s.statement(statement, parameters); err != nil {
			return nil, err
		}
	}
	return result, nil
}

// split cuts a batch at its semicolons.
func split(batch string) (statements []string) {
	add := func(text string) {
		if text = strings.TrimSpace(text); text != "" {
			statements = append(statements, text)
		}
	}
	start := 0
	for i := 0; i < len(batch); i++ {
		switch batch[i] {
		case '\'', '"':
			i += 1 + strings.IndexByte(batch[i+1:], batch[i])
		case '[':
			i += max(len(bracketed.FindString(batch[i:]))-1, 0)
		case ';':
			add(batch[start:i])
			start = i + 1
		}
	}
	add(batch[start:])
	return statements
}

var (
	bracketed    = regexp.MustCompile(`^\[(?:[^\]]|\]\])*\]`)
	ofTheCatalog = regexp.MustCompile(`\b(sys|cdc)\.`)
)

func (s *session) statement(text string, parameters map[string]parameter) (*relation, error) {
	if millis, isTimeout := strings.CutPrefix(text, "SET LOCK_TIMEOUT "); isTimeout {
		n, err := strconv.Atoi(millis)
		s.lockTimeout = time.Duration(n) * time.Millisecond
		return nil, err
	}
	switch text {
	case "SET TRANSACTION ISOLATION LEVEL READ COMMITTED":
		s.snapshot = false
		return nil, nil
	case "SET DEADLOCK_PRIORITY LOW", "SET TEXTSIZE 2147483647":
		return nil, nil
	case "BEGIN TRANSACTION":
		s.tx = s.d.store.Begin()
		return nil, nil
	case "COMMIT", "ROLLBACK":
		return nil, s.end(text == "COMMIT")
	}
	switch verb, _, _ := strings.Cut(text, " "); {
	case s.user != Owner, verb == "SELECT" && ofTheCatalog.MatchString(text):
		return s.selectRows(text, parameters)
	case verb == "SELECT":
		return s.selectTexts(text)
	case verb == "EXEC":
		return nil, s.d.procedure(text)
	case verb == "WAITFOR":
		return nil, s.waitFor(text)
	case model.IsDDL(text):
		return nil, s.d.alter(text)
	}
	return nil, s.write(text)
}

func (s *session) pause(d time.Duration) {
	s.d.store.Unlock()
	defer s.d.store.Lock()
	time.Sleep(d)
}

func (s *session) waitFor(text string) error {
	at, err := time.Parse("WAITFOR DELAY '15:04:05'", text)
	if err == nil {
		s.pause(time.Duration(at.Second())*time.Second + time.Duration(at.Nanosecond()))
	}
	return err
}

// lockTables stands for shared table locks. It keeps all writers out, which is
// coarser than the server is.
func (s *session) lockTables() {
	if s.tx == nil {
		return
	}
	if !s.locker {
		s.locker = true
		s.d.lockers++
	}
	for began := time.Now(); s.d.writers > 0; s.pause(time.Millisecond) {
		if s.lockTimeout >= 0 && time.Since(began) > s.lockTimeout {
			fail(1222, "Lock request time out period exceeded.")
		}
	}
}

func (s *session) write(text string) error {
	alone := s.tx == nil
	if alone {
		s.tx = s.d.store.Begin()
	}
	for len(s.statements) == 0 && s.d.lockers > 0 {
		s.pause(time.Millisecond)
	}
	if len(s.statements) == 0 {
		s.d.writers++
	}
	changes, err := s.tx.Exec(inSQLite(text))
	if err != nil {
		changes = nil
	}
	if s.statements = append(s.statements, changes); alone {
		if ended := s.end(err == nil); err == nil {
			return ended
		}
	}
	return err
}

func (s *session) end(commit bool) (err error) {
	d := s.d
	if s.tx != nil && commit && len(s.statements) > 0 {
		d.log = append(d.log, record{lsn: d.advance(), time: now(), statements: s.statements})
		s.tx.Commit(d.end)
	} else if s.tx != nil {
		err = s.tx.Rollback()
	}
	d.writers -= min(len(s.statements), 1)
	d.lockers -= int(flag(s.locker))
	s.tx, s.statements, s.pinned, s.locker = nil, nil, 0, false
	return err
}

var literals = regexp.MustCompile(`\bN?'(?:[^']|'')*'|'(?:[^']|'')*'|\b0x[0-9A-Fa-f]*`)

// inSQLite respells literals.
func inSQLite(text string) string {
	if !strings.Contains(text, "N'") && !strings.Contains(text, "0x") {
		return text
	}
	return literals.ReplaceAllStringFunc(text, func(literal string) string {
		if digits, isBinary := strings.CutPrefix(literal, "0x"); isBinary {
			return "x'" + digits + "'"
		}
		return strings.TrimPrefix(literal, "N")
	})
}

func (s *session) selectTexts(text string) (*relation, error) {
	result, err := s.d.store.Query(inSQLite(text))
	if err != nil {
		return nil, err
	}
	r := &relation{rows: result.Rows}
	for _, f := range result.Fields {
		r.fields = append(r.fields, field{f.Name, unicodeText})
	}
	for _, row := range r.rows {
		for i, value := range row {
			if value != nil {
				row[i] = fmt.Sprint(value)
			}
		}
	}
	return r, nil
}
