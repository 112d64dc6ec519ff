package buffer

// Budget is the memory of a whole process, in bytes, and divides it.
//
// Sizes count the bytes appended. Vectors double as they grow, so a
// batch may occupy twice its size. Two rounds are alive at once, one filling
// and one being written, which makes half the budget. Loading takes a quarter,
// and the stream's writers and upkeep an eighth each.
type Budget int64

// Round is the size at which a round ends after the current transaction.
func (b Budget) Round() int { return int(b / 10) }

// Batch is the size at which one table ends a round, since it has enough for a
// file. The rest of a round serves to give each of many tables more.
func (b Budget) Batch() int { return int(b / 16) }

// Spill is the size at which a round is written out inside a transaction.
func (b Budget) Spill() int { return int(b / 8) }

// Writer is the share of each of n writers of the stream's files.
func (b Budget) Writer(n int) int { return int(b / 8 / Budget(n)) }

// Loader is the share of each of n load workers, for its batch and its writer.
func (b Budget) Loader(n int) int { return int(b / 4 / Budget(n)) }

// Upkeep is the share of each of n jobs of upkeep.
func (b Budget) Upkeep(n int) int { return int(b / 8 / Budget(n)) }

// Row is the size of the largest row. One row is held several times over on its
// way, so a row near this size may take a small budget over its limit.
func (b Budget) Row() int { return max(b.Spill(), 64<<20) }
