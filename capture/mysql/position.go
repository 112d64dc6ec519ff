package mysql

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"lakefeed/checkpoint"
)

// firstEvent is the offset at which a binary log file's events begin.
const firstEvent = 4

// file is a binary log file. The number orders files, since names outgrow their six digits.
type file struct {
	name   string
	number uint64
}

func parseFile(name string) (file, error) {
	number, err := strconv.ParseUint(name[strings.LastIndexByte(name, '.')+1:], 10, 64)
	if err != nil || !strings.Contains(name, ".") {
		return file{}, fmt.Errorf("%q is not the name of a binary log file", name)
	}
	return file{name, number}, nil
}

// place is a byte in one server's log. The zero place is none.
type place struct {
	file
	offset uint64
}

func parsePlace(text string) (place, error) {
	colon := strings.LastIndexByte(text, ':')
	offset, err := strconv.ParseUint(text[colon+1:], 10, 64)
	if err != nil || colon < 0 || offset < firstEvent {
		return place{}, fmt.Errorf("%q is not file:position", text)
	}
	f, err := parseFile(text[:colon])
	return place{f, offset}, err
}

func (p place) String() string { return p.name + ":" + strconv.FormatUint(p.offset, 10) }

func (p place) before(other place) bool {
	return cmp.Or(cmp.Compare(p.number, other.number), cmp.Compare(p.offset, other.offset)) < 0
}

// position lies between two transactions. It never changes once handed out.
//
// On its own server the place is the authority. The GTID set holds exactly the
// transactions before that place, and stands for it on any other server.
type position struct {
	server string // "" for a GTID set that a user typed
	place  place
	// created is when the file was begun, in Unix seconds, or 0 if not known. It
	// tells the file from another of its name after a reset.
	created int64
	gtids   *gtidSet // nil without GTIDs
	// restart is where the oldest undecided XA transaction begins.
	restart place
	// chosen marks a start that a user asked for. The tables' definitions are
	// then today's, and not known to be those of that time.
	chosen bool
}

func (p *position) String() string {
	var parts []string
	if p.server != "" {
		parts = append(parts, p.place.String())
	}
	if p.gtids != nil {
		parts = append(parts, "gtids="+p.gtids.String())
	}
	if p.restart.name != "" {
		parts = append(parts, "restart="+p.restart.String())
	}
	if p.server != "" {
		parts = append(parts, "server="+p.server)
	}
	if p.created != 0 {
		parts = append(parts, "file-created="+time.Unix(p.created, 0).UTC().Format(time.RFC3339))
	}
	if p.chosen {
		parts = append(parts, "start=chosen")
	}
	return strings.Join(parts, " ")
}

func (p *position) Covers(other checkpoint.Position) bool {
	if t, ok := other.(*inside); ok {
		return p.coversTransaction(t)
	}
	o := other.(*position)
	if p.server == o.server && p.server != "" {
		return !p.place.before(o.place)
	}
	return p.gtids != nil && o.gtids != nil && p.gtids.contains(o.gtids)
}

func (p *position) coversTransaction(t *inside) bool {
	known := p.gtids != nil && t.gtid.number != 0
	if p.server == t.end.server {
		// A promoted replica may have logged transactions in another order than
		// its source, so the set can hold some that lie beyond the place.
		return !p.place.before(t.end.place) || known && p.gtids.has(t.gtid)
	}
	return known && p.gtids.hasSpan(t.gtid.origin, span{t.gtid.number, t.gtid.number})
}

// inside is one transaction, as a position for Sink.Begin.
type inside struct {
	end  *position
	gtid gtid
}

func (t *inside) String() string { return t.end.String() }

func (t *inside) Covers(other checkpoint.Position) bool { return t.end.Covers(other) }

// parsePosition reads a stored position, or the file:position or GTID set that
// a user typed for the given server.
func parsePosition(text string, on server) (*position, error) {
	text = strings.TrimSpace(text)
	if !strings.Contains(text, "=") {
		if at, err := parsePlace(text); err == nil {
			return &position{server: on.identity, place: at, chosen: true}, nil
		}
		if set, err := parseGTIDs(text, on.mariadb); err == nil && text != "" {
			return &position{gtids: set, chosen: true}, nil
		}
		return nil, fmt.Errorf("%q is neither a file and position, such as binlog.000042:157, nor a GTID set", text)
	}
	p := new(position)
	for _, part := range strings.Fields(text) {
		var err error
		switch name, value, named := strings.Cut(part, "="); {
		case !named:
			p.place, err = parsePlace(part)
		case name == "gtids":
			p.gtids, err = parseGTIDs(value, on.mariadb)
		case name == "restart":
			p.restart, err = parsePlace(value)
		case name == "server":
			p.server = value
		case name == "file-created":
			var created time.Time
			created, err = time.Parse(time.RFC3339, value)
			p.created = created.Unix()
		case part == "start=chosen":
			p.chosen = true
		default:
			err = fmt.Errorf("%q is unknown", name)
		}
		if err != nil {
			return nil, fmt.Errorf("read the position %q: %w", text, err)
		}
	}
	if (p.server == "") != (p.place.name == "") || p.server == "" && p.gtids == nil {
		return nil, fmt.Errorf("the position %q is incomplete", text)
	}
	return p, nil
}
