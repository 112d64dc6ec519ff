package config

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"regexp"
	"strconv"
)

var (
	shardFlag   = regexp.MustCompile(`^(\d{1,3})/([1-9]\d{0,2})$`)
	shardSuffix = regexp.MustCompile(`_shard\d+$`)
)

// Shard is one of the processes that a pipeline's lake tables are split among.
// The zero shard has them all.
type Shard struct {
	// Index is from 1 to Count.
	Index, Count int
}

// setShard gives the shard its own name. The first keeps the pipeline's, so that
// going from one process to several leaves its tables as they are.
func (c *Config) setShard(text string) error {
	m := shardFlag.FindStringSubmatch(text)
	if m != nil {
		c.Shard.Index, _ = strconv.Atoi(m[1]) // digits
		c.Shard.Count, _ = strconv.Atoi(m[2])
	}
	if m == nil || c.Shard.Index > c.Shard.Count {
		return fmt.Errorf("%q is not a shard: write i/n, such as 2/3, with i from 1 to n", text)
	}
	if c.Shard.Index == 0 { // so that counting from 0 covers every table too
		c.Shard.Index = c.Shard.Count
	}
	if c.Shard.Index > 1 {
		c.Name += "_shard" + strconv.Itoa(c.Shard.Index)
	}
	if !validName.MatchString(c.Name) {
		return fmt.Errorf("the shard's name, %s, is longer than 63 characters: shorten name", c.Name)
	}
	return nil
}

// Has reports whether a lake table is the shard's. The rule is a promise. Each
// shard bids a hash for the table, so that another shard takes tables from all
// the others and moves none between them.
func (s Shard) Has(table string) bool {
	winner, highest := 0, uint64(0)
	for i := 1; i <= s.Count; i++ {
		sum := sha256.Sum256([]byte(strconv.Itoa(i) + " " + table))
		if bid := binary.BigEndian.Uint64(sum[:]); bid >= highest {
			winner, highest = i, bid
		}
	}
	return winner == s.Index
}

// IsSibling reports whether a name is that of another shard of this pipeline.
func (c *Config) IsSibling(name string) bool {
	return name != c.Name && shardSuffix.ReplaceAllString(name, "") == shardSuffix.ReplaceAllString(c.Name, "")
}
