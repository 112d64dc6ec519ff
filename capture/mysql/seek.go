package mysql

import (
	"context"
	"fmt"
	"time"

	"lakefeed/checkpoint"
)

func (s *source) Seek(ctx context.Context, at time.Time) (checkpoint.Position, error) {
	h, err := s.history(ctx)
	if err != nil {
		return nil, err
	}
	if h.mariadb {
		at = at.Truncate(time.Second) // rather a transaction too many than one too few
	}
	f, err := h.fileAt(at)
	if err != nil {
		return nil, err
	}
	var before *position
	_, err = s.scan(ctx, h.startOf(f), func(sc *scanner, t *transaction) (bool, error) {
		if t != nil && !t.time.Before(at) {
			return true, nil
		}
		sc.useGTIDs, before = h.logged != nil, sc.position
		return false, nil
	})
	if err != nil {
		return nil, err
	}
	chosen := *before
	chosen.chosen = true
	return &chosen, nil
}

// fileAt returns the last file that was begun before a time's second, or the first.
func (h *history) fileAt(at time.Time) (file, error) {
	if at.IsZero() {
		return h.files[0].file, nil
	}
	oldest, err := h.created(h.files[0].file)
	if err != nil {
		return file{}, err
	}
	if at.Unix() < oldest {
		return file{}, fmt.Errorf("the binary log does not reach back to %s: it begins at %s, with %s",
			at.UTC().Format(time.RFC3339), time.Unix(oldest, 0).UTC().Format(time.RFC3339), h.files[0].name)
	}
	low, high := 0, len(h.files)
	for high-low > 1 {
		middle := (low + high) / 2
		created, err := h.created(h.files[middle].file)
		if err != nil {
			return file{}, err
		}
		if created < at.Unix() {
			low = middle
		} else {
			high = middle
		}
	}
	return h.files[low].file, nil
}

// complete reads up to a place that a user typed, to find the GTIDs before it
// and to see that it lies between transactions.
func (s *source) complete(ctx context.Context, h *history, typed *position) (*position, error) {
	var before place
	p, err := s.scan(ctx, h.startOf(typed.place.file), func(sc *scanner, _ *transaction) (bool, error) {
		sc.useGTIDs = h.logged != nil
		if sc.position.place.before(typed.place) {
			before = sc.position.place
			return false, nil
		}
		return true, nil
	})
	if err == nil && p.place != typed.place && typed.place.offset != firstEvent {
		return nil, fmt.Errorf("%s does not lie between two transactions: the nearest places that do are %s and %s", typed.place, before, p.place)
	}
	return p, err
}
