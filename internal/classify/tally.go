package classify

// Count is a number of files and their bytes.
type Count struct {
	Files int64 `stored:"Files"`
	Bytes int64 `stored:"Bytes"`
}

// Plus returns the sum of both.
func (c Count) Plus(other Count) Count { return Count{c.Files + other.Files, c.Bytes + other.Bytes} }

// Add counts one file, or with a sign of -1 takes it out.
func (c *Count) Add(sign, bytes int64) {
	c.Files += sign
	c.Bytes += sign * bytes
}

// Tally is the sum of a table's files.
type Tally struct {
	Logical Count `stored:"Logical"`
	Live    Count `stored:"Live"`
	Removed Count `stored:"Removed"`
	Orphan  Count `stored:"Orphan"`
	Foreign Count `stored:"Foreign"`
	Log     Count `stored:"Log"`
	Missing Count `stored:"Missing"`
	// Failed is the removed and orphan files whose last delete failed.
	Failed int64 `stored:"FailedFiles"`
}

// Physical is all that is stored outside the log.
func (t Tally) Physical() Count { return t.Live.Plus(t.Removed).Plus(t.Orphan).Plus(t.Foreign) }

// Add counts f in state, or with a sign of -1 takes it out.
func (t *Tally) Add(sign int64, f *File, state State) {
	for _, use := range f.Uses {
		t.Logical.Add(sign, use.Size)
	}
	if f.Failure != "" && (state == Removed || state == Orphan) {
		t.Failed += sign
	}
	if count := t.of(state); count != nil {
		count.Add(sign, f.BytesIn(state))
	}
}

// Plus returns the sum of both.
func (t Tally) Plus(o Tally) Tally {
	return Tally{
		t.Logical.Plus(o.Logical), t.Live.Plus(o.Live), t.Removed.Plus(o.Removed), t.Orphan.Plus(o.Orphan),
		t.Foreign.Plus(o.Foreign), t.Log.Plus(o.Log), t.Missing.Plus(o.Missing), t.Failed + o.Failed,
	}
}

func (t *Tally) of(state State) *Count {
	switch state {
	case Live:
		return &t.Live
	case Removed:
		return &t.Removed
	case Orphan:
		return &t.Orphan
	case Foreign:
		return &t.Foreign
	case Log:
		return &t.Log
	case Missing:
		return &t.Missing
	default:
		return nil
	}
}

// BytesIn is what a file counts for: its size in storage, or in the log if it is missing.
func (f *File) BytesIn(state State) int64 {
	if state == Missing && len(f.Uses) > 0 {
		return f.Uses[0].Size
	}
	return f.Bytes
}
