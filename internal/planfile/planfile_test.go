package planfile_test

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/planfile"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// write plans the paths in each of two tables, and abandons a third.
func write(t *testing.T, paths ...string) []byte {
	w, err := planfile.NewWriter(t.TempDir())
	must(t, err)
	defer w.Close()
	b, a, abandoned := w.Table(address.Of("acme", "lake/b")), w.Table(address.Of("acme", "lake/a")), w.Table(address.Of("acme", "lake/c"))
	for _, path := range paths {
		for _, table := range []*planfile.TableWriter{a, b, abandoned} {
			table.Add(planfile.File{Path: path, Bytes: 10, ETag: "0x1"})
		}
	}
	must(t, errors.Join(b.Commit(), a.Commit()))
	var text bytes.Buffer
	_, _, err = w.Finish(&text, planfile.Header{Ledger: "DeltaLedger", LedgerID: "id"})
	must(t, err)
	return text.Bytes()
}

func TestAPlanIsSortedWhateverOrderItsFilesCameIn(t *testing.T) {
	want := []string{"a \"quoted\"\nname", "día=1/x"}
	for i := range 60_000 {
		want = append(want, fmt.Sprintf("part-%06d", i))
	}
	backwards := slices.Clone(want)
	slices.Reverse(backwards)
	text := write(t, append(backwards, want[5], want[59_000])...)
	if !bytes.Equal(text, write(t, want...)) {
		t.Error("two plans of the same files differ")
	}
	plan, err := planfile.Read(bytes.NewReader(text))
	must(t, err)
	if plan.PlannedFiles != int64(2*len(want)) || plan.PlannedBytes != 10*plan.PlannedFiles || len(plan.Sections) != 2 || plan.Sections[0].Table.Path != "a" {
		t.Fatalf("got %+v", plan)
	}
	if body := text[:bytes.LastIndex(text, []byte("\n{"))+1]; plan.Digest != fmt.Sprintf("%x", sha256.Sum256(body)) {
		t.Error("the digest is not that of the lines before it")
	}
	var got []string
	must(t, plan.Each(plan.Sections[1], func(f planfile.File) error {
		got = append(got, f.Path)
		return nil
	}))
	if !slices.Equal(got, want) {
		t.Errorf("got %d paths, from %q", len(got), got[:3])
	}
}

func TestASetHasOnlyUnchangedFiles(t *testing.T) {
	plan, err := planfile.Read(bytes.NewReader(write(t, "x")))
	must(t, err)
	set, err := plan.Set(plan.Sections[0])
	must(t, err)
	if !set.Has("x", 10, "0x1") || set.Has("y", 10, "0x1") || set.Has("x", 11, "0x1") || set.Has("x", 10, "0x2") {
		t.Errorf("got %v", set)
	}
}

func TestAnyDamageIsRefused(t *testing.T) {
	text := write(t, "x", "y")
	lines := slices.Collect(bytes.Lines(text))
	damage := [][]byte{slices.Concat(text, lines[1]), slices.Concat(text, text), bytes.Repeat([]byte("x"), 1<<20)}
	for i := range len(text) - 1 {
		changed := slices.Clone(text)
		changed[i] ^= 1
		damage = append(damage, text[:i], changed)
	}
	for i, line := range lines {
		damage = append(damage, slices.Concat(slices.Delete(slices.Clone(lines), i, i+1)...), slices.Concat(slices.Insert(slices.Clone(lines), i, line)...))
	}
	for _, file := range damage {
		if _, err := planfile.Read(bytes.NewReader(file)); !errors.Is(err, planfile.ErrDamaged) {
			t.Fatalf("got %v for:\n%.2000s", err, file)
		}
	}
}

func TestWindowsLineEndingsAreNoDamage(t *testing.T) {
	text := string(write(t, "x", "y"))
	plan, err := planfile.Read(strings.NewReader("\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") + "\r\n"))
	must(t, err)
	if set, err := plan.Set(plan.Sections[1]); len(set) != 2 || !strings.Contains(text, plan.Digest) {
		t.Errorf("got %v, %v", set, err)
	}
}

func TestAChangeAfterTheCheckIsRefused(t *testing.T) {
	text := write(t, "x", "y")
	plan, err := planfile.Read(bytes.NewReader(text))
	must(t, err)
	text[bytes.LastIndex(text, []byte(`"y"`))+1] = 'z'
	if set, err := plan.Set(plan.Sections[1]); set != nil || !errors.Is(err, planfile.ErrDamaged) {
		t.Errorf("got %v, %v", set, err)
	}
}
