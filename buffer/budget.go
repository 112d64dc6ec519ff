package buffer

// Budget is the memory of a whole process, in bytes, and divides it.
//
// Sizes count the bytes appended. Arrow builders double as they grow, so a
// batch may occupy twice its size. Two rounds are alive at once, one filling
// and one being written, which makes half the budget. Loading takes a quarter,
// the stream's writers an eighth, and the runtime the rest.
type Budget int64

// Round is the size at which a round ends after the current transaction.
func (b Budget) Round() int { return int(b / 10) }

// Spill is the size at which a round is written out inside a transaction.
func (b Budget) Spill() int { return int(b / 8) }

// Writer is the share of each of n writers of the stream's files.
func (b Budget) Writer(n int) int { return int(b / 8 / Budget(n)) }

// Loader is the share of each of n load workers, for its batch and its writer.
func (b Budget) Loader(n int) int { return int(b / 4 / Budget(n)) }
