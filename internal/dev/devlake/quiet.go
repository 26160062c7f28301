package devlake

import (
	"context"
	"log/slog"
	"sync"
)

// Quiet drops a line with that message when it only repeats the last such line. A local run fires the timer every second.
func Quiet(next slog.Handler, message string) slog.Handler {
	return &quiet{Handler: next, message: message}
}

type quiet struct {
	slog.Handler
	message string

	mu   sync.Mutex
	last string
}

func (q *quiet) Handle(ctx context.Context, record slog.Record) error {
	if record.Message == q.message && q.repeats(record) {
		return nil
	}
	return q.Handler.Handle(ctx, record)
}

func (q *quiet) repeats(record slog.Record) bool {
	var text string
	for attr := range record.Attrs {
		text += attr.String() + " "
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	same := text == q.last
	q.last = text
	return same
}
