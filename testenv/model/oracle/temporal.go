package oracle

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"lakefeed/testenv/model"
)

// stamp is a DATE or a TIMESTAMP. One with no zone is held as if it were in UTC.
type stamp struct {
	time.Time
	zoned bool
}

// hostDate is an instant as a DATE on the clock of the server's host.
func hostDate(t time.Time) stamp {
	_, offset := t.In(hostZone).Zone()
	return stamp{Time: t.UTC().Add(time.Duration(offset) * time.Second).Truncate(time.Second)}
}

var (
	stampText    = regexp.MustCompile(`^ ?(-?\d{4})-(\d\d)-(\d\d)(?: (\d\d):(\d\d):(\d\d)(?:\.(\d{1,9}))?)?(?: ([+-])(\d\d):(\d\d))?$`)
	intervalText = regexp.MustCompile(`^([+-]?)(\d+)(?:-(\d+)| (\d+):(\d+):(\d+)(?:\.(\d{1,9}))?)$`)
)

func atoi(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}

func nanoseconds(fraction string) int { return atoi((fraction + "000000000")[:9]) }

func parseStamp(text string) (stamp, error) {
	m := stampText.FindStringSubmatch(text)
	if m == nil {
		return stamp{}, model.Errorf(1861, "literal does not match format string")
	}
	year, offset := atoi(m[1]), atoi(m[8]+"1")*(atoi(m[9])*3600+atoi(m[10])*60)
	if year < 0 {
		year++ // 1 BC is followed by AD 1
	}
	return stamp{time.Date(year, time.Month(atoi(m[2])), atoi(m[3]), atoi(m[4]), atoi(m[5]), atoi(m[6]), nanoseconds(m[7]), time.FixedZone("", offset)), m[8] != ""}, nil
}

// oracleYear is negative for BC.
func oracleYear(t time.Time) int {
	if t.Year() < 1 {
		return t.Year() - 1
	}
	return t.Year()
}

var formatElement = regexp.MustCompile(`SYYYY|YYYY|RR|MON|MM|DD|HH24|MI|SS|FF9|TZH:TZM`)

func (s stamp) format(format string) string {
	return formatElement.ReplaceAllStringFunc(format, func(element string) string {
		switch year := oracleYear(s.Time); element {
		case "SYYYY":
			return fmt.Sprintf("% 05d", year)
		case "YYYY":
			return fmt.Sprintf("%04d", max(year, -year))
		case "FF9":
			return fmt.Sprintf("%09d", s.Nanosecond())
		}
		return s.Format(map[string]string{"RR": "06", "MON": "Jan", "MM": "01", "DD": "02", "HH24": "15", "MI": "04", "SS": "05", "TZH:TZM": "-07:00"}[element])
	})
}

// interval has years and months, or days, hours, minutes, seconds and nanoseconds.
type interval struct {
	sign             string
	parts            []int
	precision, scale int
}

func parseInterval(text string) (interval, error) {
	m := intervalText.FindStringSubmatch(text)
	switch {
	case m == nil:
		return interval{parts: []int{0, 0}}, model.Errorf(1867, "the interval is invalid")
	case m[3] != "":
		return interval{sign: cmp.Or(m[1], "+"), parts: []int{atoi(m[2]), atoi(m[3])}}, nil
	}
	return interval{sign: cmp.Or(m[1], "+"), parts: []int{atoi(m[2]), atoi(m[4]), atoi(m[5]), atoi(m[6]), nanoseconds(m[7])}}, nil
}

func (i interval) format(precision, scale int) string {
	p := i.parts
	if len(p) == 2 {
		return fmt.Sprintf("%s%0*d-%02d", i.sign, precision, p[0], p[1])
	}
	return strings.TrimSuffix(fmt.Sprintf("%s%0*d %02d:%02d:%02d.%s", i.sign, precision, p[0], p[1], p[2], p[3], fmt.Sprintf("%09d", p[4])[:scale]), ".")
}
