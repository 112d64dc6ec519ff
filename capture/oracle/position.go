package oracle

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"lakefeed/checkpoint"
)

// scn is a system change number.
type scn int64

// positionFormat is the version of a stored offset.
const positionFormat = "1"

// position lies after every commit up to an SCN. Transactions that commit at
// one SCN, on any thread, are delivered as one, so none can lie between them.
type position struct {
	commit scn
	// restart is below every change of the transactions that were open then.
	restart scn
	// described is set by a start in the past. The tables were described at that
	// later SCN, so their definitions may not fit the redo up to it.
	described scn
	// incarnation changes with RESETLOGS, after which SCNs are used again.
	incarnation string
}

func (p position) String() string {
	text := fmt.Sprintf("scn:%d restart=%d", p.commit, p.restart)
	if p.described > p.commit {
		text += fmt.Sprintf(" described=%d", p.described)
	}
	return text + " incarnation=" + p.incarnation + " format=" + positionFormat
}

func (p position) Covers(other checkpoint.Position) bool {
	o, ok := other.(position)
	return ok && p.incarnation == o.incarnation && p.commit >= o.commit
}

var errPosition = errors.New(`write a position as scn:2143571, or as "scn:2143571 restart=2143000"`)

// parsePosition leaves restart at -1 if the text has none.
func parsePosition(text string) (position, error) {
	p, words := position{restart: -1}, strings.Fields(text)
	if len(words) == 0 || !strings.HasPrefix(words[0], "scn:") {
		return p, errPosition
	}
	words[0] = "commit=" + words[0][len("scn:"):]
	numbers := map[string]*scn{"commit": &p.commit, "restart": &p.restart, "described": &p.described}
	var err error
	for _, word := range words {
		switch name, value, _ := strings.Cut(word, "="); {
		case name == "format" && value != positionFormat:
			return p, fmt.Errorf("the offset has format %s, and this lakefeed reads format %s", value, positionFormat)
		case name == "format":
		case name == "incarnation":
			p.incarnation = value
		default:
			n, bad := strconv.ParseUint(value, 10, 63)
			if bad != nil || numbers[name] == nil {
				err = errPosition
			} else {
				*numbers[name] = scn(n)
			}
		}
	}
	if p.restart > p.commit {
		err = errPosition
	}
	return p, err
}
