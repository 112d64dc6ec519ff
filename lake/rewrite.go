package lake

import (
	"context"
	"math/bits"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"lakefeed/buffer"
)

const (
	// filesToMerge of one partition and of a like weight become one.
	filesToMerge = 6
	// A file's weight is its live rows, or its bytes over bytesPerRow if that is
	// more. From settledWeight on it is not merged again.
	bytesPerRow   = 128
	settledWeight = 1 << 18
	// mostRewriteWeight bounds one job, so that other tables get their turn.
	mostRewriteWeight = 1 << 21
	// mostRewriteFiles does so for a job of many tiny files.
	mostRewriteFiles = 256
	mostPiecesAhead  = 64
)

func (v *inventory) weight(data file) int64 {
	live := data.rows - v.hiddenRows(data)
	return max(live, int64(float64(data.size)/bytesPerRow*float64(live)/float64(max(data.rows, 1))))
}

// chooseRewrite returns the data files for one job: those that must be
// rewritten, are a third dead, lie in another partitioning, or are small among
// their like.
//
// It takes none that a live equality delete is as old as. So every equality
// delete hides the same rows of the new files, and none need be read.
func (v *inventory) chooseRewrite(spec int, must func(file) bool) []file {
	type class struct {
		partition string
		tier      int
	}
	var groups [][]file
	classes := map[class]int{}
	for _, f := range v.data {
		if len(v.equality) > 0 && f.sequence >= v.equality[0].sequence {
			break
		}
		weight := v.weight(f)
		// Rewriting a light file alone would save less than its commit costs.
		isDead := 3*v.hiddenRows(f) >= f.rows && (weight == 0 || f.rows >= rowsPerStep)
		// The tiers are below 4,096, and then each eight times the last.
		c := class{f.partition.key(), (bits.Len64(uint64(weight>>12)) + 2) / 3}
		if must(f) || isDead || f.partition.spec != spec {
			c.tier = -1
		} else if weight >= settledWeight {
			continue
		}
		if _, known := classes[c]; !known {
			classes[c], groups = len(groups), append(groups, nil)
		}
		groups[classes[c]] = append(groups[classes[c]], f)
	}
	due := make([]bool, len(groups))
	for c, i := range classes {
		due[i] = c.tier < 0 || len(groups[i]) >= filesToMerge
	}
	var chosen []file
	var total int64
	for i, group := range groups {
		for _, f := range group {
			if !due[i] || total >= mostRewriteWeight || len(chosen) >= mostRewriteFiles {
				break
			}
			chosen, total = append(chosen, f), total+v.weight(f)
		}
	}
	return chosen
}

// rewrite is data files, and the files that hold their live rows.
type rewrite struct {
	inputs  []file
	outputs []iceberg.DataFile
	// origins say, by output, where its rows came from, in order.
	origins map[string][]origin
}

// origin is a run of an output's rows: those at some positions of one input.
type origin struct {
	input     int
	positions *roaring.Bitmap
}

func (t *Table) rewriteFiles(ctx context.Context, v *inventory, inputs []file, memory int) (*rewrite, error) {
	r := &rewrite{inputs: inputs, origins: map[string][]origin{}}
	type unwritten struct {
		input, left int
		positions   []uint32
	}
	pending := map[*buffer.Record]*unwritten{}
	w := t.Format().NewWriter(ctx, memory/2)
	defer w.Abort()
	w.data.wrote = func(output string, record *buffer.Record, rows []int32) {
		from, runs := pending[record], r.origins[output]
		if len(runs) == 0 || runs[len(runs)-1].input != from.input {
			runs = append(runs, origin{from.input, roaring.New()})
			r.origins[output] = runs
		}
		for _, row := range rows {
			runs[len(runs)-1].positions.Add(from.positions[row])
		}
		if from.left -= len(rows); from.left == 0 {
			delete(pending, record)
		}
	}
	// Reading is a third of the work. It runs ahead, so that writing goes on while it waits for the storage.
	both, reading := errgroup.WithContext(ctx)
	pieces, room := make(chan livePiece, mostPiecesAhead), semaphore.NewWeighted(int64(memory/8))
	// A piece with a huge row takes all the room, and so waits alone.
	cost := func(p livePiece) int64 { return int64(min(p.record.Size(), memory/8)) }
	both.Go(func() error {
		defer close(pieces)
		return t.readLive(reading, v, inputs, memory/2, func(p livePiece) error {
			if err := room.Acquire(reading, cost(p)); err != nil {
				return err
			}
			select {
			case pieces <- p:
			case <-reading.Done():
			}
			return reading.Err()
		})
	})
	both.Go(func() error {
		for p := range pieces {
			room.Release(cost(p))
			pending[p.record] = &unwritten{p.input, len(p.positions), p.positions}
			if err := w.AddAll(p.record); err != nil {
				return err
			}
		}
		return nil
	})
	if err := both.Wait(); err != nil {
		return nil, err
	}
	set, err := w.Close()
	r.outputs = set.data
	return r, err
}

// livePiece is rows of one of a rewrite's inputs, and their positions there.
type livePiece struct {
	input     int
	record    *buffer.Record
	positions []uint32
}

func (t *Table) readLive(ctx context.Context, v *inventory, inputs []file, memory int, found func(livePiece) error) error {
	for i, f := range inputs {
		hidden, err := t.readPositions(ctx, f, v.deletesOf(f), memory)
		if err != nil {
			return err
		}
		err = t.readFile(ctx, f, t.layout, memory, func(reader *fileReader) error {
			return reader.readLive(hidden, func(record *buffer.Record, positions []uint32) error {
				return found(livePiece{i, record, positions})
			})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// draft puts a rewrite that was planned on one inventory on top of another.
// Rows that position deletes have hidden meanwhile are hidden in the outputs, so
// neither the stream nor a resolution can make a rewrite fail.
func (r *rewrite) draft(ctx context.Context, t *Table, d *draft, planned, now *inventory, memory int) error {
	var sequence int64
	lately := make([]*roaring.Bitmap, len(r.inputs))
	for i, input := range r.inputs {
		f, live := now.live[input.path]
		if !live {
			return errOvertaken
		}
		sequence = max(sequence, f.sequence)
		d.remove(f)
		d.remove(now.positions[f.path]...)
		if deletes := now.deletesOf(f); !samePaths(deletes, planned.deletesOf(f)) {
			var err error
			if lately[i], err = t.readPositions(ctx, f, deletes, memory); err != nil {
				return err
			}
		}
	}
	d.add(sequence, r.outputs)
	for _, output := range r.outputs {
		if hidden := translate(r.origins[output.FilePath()], lately); !hidden.IsEmpty() {
			written, err := t.writePositions(ctx, t.fileOf(output, sequence), hidden, memory)
			if err != nil {
				return err
			}
			d.add(d.sequence, written)
		}
	}
	return nil
}

// translate turns positions in the inputs into positions in one output.
func translate(origins []origin, byInput []*roaring.Bitmap) *roaring.Bitmap {
	hidden := roaring.New()
	var start uint64
	for _, o := range origins {
		if byInput[o.input] != nil {
			for position := range roaring.Values(roaring.And(o.positions, byInput[o.input])) {
				hidden.Add(uint32(start + o.positions.Rank(position) - 1))
			}
		}
		start += o.positions.GetCardinality()
	}
	return hidden
}
