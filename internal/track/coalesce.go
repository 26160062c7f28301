package track

import (
	"context"
	"sync"
	"time"
)

// A round waits while callers keep arriving, so that a burst of single events
// costs about as much as one batch.
const (
	longestWait  = 250 * time.Millisecond
	roundTimeout = 2 * time.Minute
)

// coalescer runs one call for all who ask about a key at about the same time.
// A round always starts after everyone that it answers has asked.
type coalescer[Key comparable, In, Out any] struct {
	run         func(ctx context.Context, key Key, inputs []In) (Out, error)
	quietPeriod time.Duration

	mu sync.Mutex
	// next has an entry for each key that is being served, nil if nobody waits.
	next map[Key]*round[In, Out]
}

type round[In, Out any] struct {
	inputs []In
	done   chan struct{}
	out    Out
	err    error
}

func (c *coalescer[Key, In, Out]) do(ctx context.Context, key Key, input In) (Out, error) {
	c.mu.Lock()
	if c.next == nil {
		c.next = map[Key]*round[In, Out]{}
	}
	r, served := c.next[key]
	if r == nil {
		r = &round[In, Out]{done: make(chan struct{})}
		c.next[key] = r
	}
	r.inputs = append(r.inputs, input)
	c.mu.Unlock()
	if !served {
		// One caller's cancellation must not fail the others.
		go c.serve(context.WithoutCancel(ctx), key)
	}
	select {
	case <-r.done:
		return r.out, r.err
	case <-ctx.Done():
		var none Out
		return none, context.Cause(ctx)
	}
}

func (c *coalescer[Key, In, Out]) serve(ctx context.Context, key Key) {
	for r := c.gather(key); r != nil; r = c.gather(key) {
		ctx, cancel := context.WithTimeout(ctx, roundTimeout)
		r.out, r.err = c.run(ctx, key, r.inputs)
		cancel()
		close(r.done)
	}
}

// gather closes the next round to newcomers, or returns nil if nobody waits.
func (c *coalescer[Key, In, Out]) gather(key Key) *round[In, Out] {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.next[key]
	if r == nil {
		delete(c.next, key)
		return nil
	}
	for seen, waited := 0, time.Duration(0); len(r.inputs) > seen && waited < longestWait; waited += c.quietPeriod {
		seen = len(r.inputs)
		c.mu.Unlock()
		time.Sleep(c.quietPeriod)
		c.mu.Lock()
	}
	c.next[key] = nil
	return r
}
