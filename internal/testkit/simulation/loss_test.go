package simulation

import (
	"path"
	"slices"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/internal/testkit/rig"
	"github.com/deltaledger/deltaledger/ledger"
)

// losses are what has happened to the ledger.
type losses struct {
	// damaged are the partitions whose totals need not be the sum of their rows until they are rebuilt.
	damaged              map[string]bool
	rowsLost, totalsLost bool
	// lostBeforeFirstJob means that a table may be in no list. Only its next commit or a search brings it back.
	lostBeforeFirstJob bool
	tablesLost         []string
}

// record is how much of a table's past the ledger has had the chance to keep.
type record struct {
	// It has read, or can still read, every commit from one version on, and has done so through the other.
	from, through int64
	// lostRows are the base names of files whose rows were lost.
	lostRows map[string]bool
}

func (t *table) loseRecord() {
	t.from, t.through, t.changedAt, t.stagedUnseen = t.oldest, -1, time.Now(), true
}

// evidenceFrom is the first version of which the log or the ledger can still say whether it had the file.
func (t *table) evidenceFrom(blob string) int64 {
	if t.lostRows[path.Base(blob)] {
		return t.oldest
	}
	return t.from
}

func (w *world) hasRows(suffix, partition string) (found bool) {
	w.stored.Keys(w.LedgerName+suffix, func(has, _ string) { found = found || partition == "" || has == partition })
	return found
}

// showsInstallation reports whether any table but one shows that there has been a ledger.
// The loss of the last such is left out: it makes a new installation.
func (w *world) showsInstallation(apartFrom string) bool {
	for suffix, partition := range map[string]string{"": "", "Files": "identity", "Registry": "identity", "Policy": "orders"} {
		if suffix != apartFrom && w.hasRows(suffix, partition) {
			return true
		}
	}
	return false
}

func (w *world) loseTable(n int) {
	suffix := []string{"", "Files", "Registry", "Policy", "Registry"}[n%5]
	if !w.showsInstallation(suffix) || suffix == "Policy" && !w.hasRows(suffix, "orders") {
		return
	}
	w.trace("lost the table", w.LedgerName+suffix)
	w.Wipe(suffix)
	switch w.tablesLost = append(w.tablesLost, suffix); suffix {
	case "":
		w.noteSummariesLost()
	case "Files":
		w.totalsLost = true
		for _, place := range places {
			w.loseMoves(place)
		}
		for _, t := range w.tables {
			t.loseRecord()
			t.lostTotals = true
		}
	case "Policy":
		for _, t := range w.tables {
			t.lostRegistry = true
		}
		for _, o := range w.orders {
			if o.binds(0) && o.kind != ordersLost {
				o.until = time.Now()
			}
		}
		w.orders = append(w.orders, &order{kind: ordersLost, tables: "**", from: time.Now()})
	}
}

// loseRows loses one kind of row: a table's totals, some of its files, index entries or saved
// chunks, or some rows of the ledger table or of the registry.
func (w *world) loseRows(place string, n int) {
	t, partition, picked := w.tables[place], rig.Partition(w.Container.At(place)), n
	some := func() bool { picked++; return picked%2 == 0 }
	kind := "tffilfsr"[n%8]
	w.trace("losing rows", string(kind), place)
	switch kind {
	case 's':
		if w.showsInstallation("") {
			w.noteSummariesLost()
			w.stored.Lose(w.LedgerName, func(string, string) bool { return some() })
		}
	case 'r':
		w.stored.Lose(w.LedgerName+"Registry", func(in, _ string) bool { return in != "identity" && some() })
		w.rowsLost = true
	default:
		var keys []string
		w.stored.Lose(w.LedgerName+"Files", func(in, key string) bool {
			lost := in == partition && key[0] == kind && (kind == 't' || n >= 8 || some())
			if lost {
				keys = append(keys, key)
			}
			return lost
		})
		if kind == 'l' || len(keys) == 0 { // a scan must notice that by itself
			return
		}
		w.damaged[partition], w.rowsLost, w.totalsLost = true, true, true
		if kind == 't' {
			w.loseMoves(place)
		}
		if t != nil && kind == 't' { // without them nothing says which table the rows are of
			t.loseRecord()
			t.lostTotals = true
		} else if t != nil {
			t.noteLostRows(keys)
		}
	}
}

func (t *table) noteLostRows(keys []string) {
	for _, v := range t.versions {
		for file := range v.names {
			name, inside := strings.CutPrefix(t.blob(file), t.Prefix())
			if !inside {
				name = "../memory|lake|" + name
			}
			if slices.Contains(keys, ledger.KeyOf(name)) {
				t.lostRows[path.Base(file)] = true
			}
		}
	}
}

func (w *world) noteSummariesLost() {
	for _, t := range w.tables {
		t.lostSummary, w.lostBeforeFirstJob = true, w.lostBeforeFirstJob || t.through < 0
	}
}
