package config

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var plainKey = regexp.MustCompile(`^[\pL\d_.\- ]{1,60}$`)

// unknownKey names the key that was probably meant: one spelled nearly the same
// in this section, or else in another.
func unknownKey(prefix, name string) error {
	if !plainKey.MatchString(name) { // a missing space can make a key of a secret
		return errors.New("this is not a key: put a space after the colon")
	}
	if strings.HasPrefix(name, "password") {
		return fmt.Errorf("unknown key %s: the password goes in the URL, where ${NAME} takes it from the environment and ${file:/path} from a file", prefix+name)
	}
	var here []string
	best, bestCost := "", len(name)/3+2
	for _, s := range settings {
		for start := range len(s.key) {
			if start > 0 && s.key[start-1] != '.' {
				continue
			}
			for end := start + 1; end <= len(s.key); end++ {
				if end < len(s.key) && s.key[end] != '.' {
					continue
				}
				cost := distance(strings.ToLower(name), s.key[start:end])
				if s.key[:start] != prefix {
					cost++
				}
				if cost < bestCost {
					best, bestCost = s.key[:end], cost
				}
			}
		}
		if rest, ok := strings.CutPrefix(s.key, prefix); ok {
			if !strings.HasPrefix(prefix, "lake.properties") {
				rest, _, _ = strings.Cut(rest, ".")
			}
			if !slices.Contains(here, rest) {
				here = append(here, rest)
			}
		}
	}
	if best != "" {
		return fmt.Errorf("unknown key %s: did you mean %s?", prefix+name, best)
	}
	return fmt.Errorf("unknown key %s: the keys here are %s", prefix+name, strings.Join(here, ", "))
}

// distance is the number of bytes to insert, remove or replace to turn a into b.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			replace := diagonal
			if a[i] != b[j] {
				replace++
			}
			diagonal = row[j+1]
			row[j+1] = min(replace, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
