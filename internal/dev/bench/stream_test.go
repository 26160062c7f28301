package main

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deltaledger/deltaledger/internal/dev/devlake"
	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

const (
	filesPerCommit     = 2
	checkpointInterval = 100
	compactedFiles     = 1000
	retention          = 7 * rig.Day
)

// stream is a table that gains two files with every commit. One commit, a day before the retention began, removed its first 1,000.
type stream struct {
	lake
	table     *rig.Table
	compacted int64 // the version of that commit
	cleaned   int64 // the first version whose commit is left
	times     []time.Time
}

// newStream writes a log of that many commits, evenly spread over that long.
func newStream(l lake, commits int64, age time.Duration, features ...string) *stream {
	s, interval := &stream{lake: l, table: l.NewTable("t"), compacted: -1}, age/time.Duration(commits)
	if age > retention {
		s.compacted = commits - int64((retention+rig.Day)/interval)
	}
	if features != nil {
		s.table.Protocol = &devlake.Protocol{MinReaderVersion: 3, MinWriterVersion: 7, ReaderFeatures: features, WriterFeatures: features}
	}
	l.quietly(func() {
		s.table.Commit("CREATE TABLE")
		for s.times = []time.Time{l.Now()}; s.table.Version < commits; {
			l.Skip(interval)
			s.commitWithoutCheckpoint()
		}
		s.checkpoint(commits)
	})
	return s
}

func (s *stream) files(version int64) int { return int(version) * filesPerCommit }

func (s *stream) commit() {
	t := s.table
	text := fmt.Appendf(nil, `{"commitInfo":{"timestamp":%d,"operation":"STREAMING UPDATE"}}`+"\n", s.Now().UnixMilli())
	for i := s.files(t.Version); i < s.files(t.Version+1); i++ {
		name := fileName(i)
		t.Put(name)
		text = fmt.Appendf(text, `{"add":{"path":"%s","size":%d,"dataChange":true}}`+"\n", name, rig.FileBytes)
	}
	if t.Version++; t.Version == s.compacted {
		for i := range compactedFiles {
			text = append(text, devlake.Lines([]devlake.Action{t.Tombstone(fileName(i), nil)})...)
		}
	}
	s.Put(t.Prefix()+devlake.CommitPath(t.Version), text)
	s.times = append(s.times, s.Now())
}

// commitWithoutCheckpoint leaves filler in the place of one. Writing thousands of large
// checkpoints would take hours, so only those that are read have content.
func (s *stream) commitWithoutCheckpoint() {
	if s.commit(); s.table.Version%checkpointInterval == 0 {
		s.PutFiller(fmt.Sprintf("t/_delta_log/%020d.checkpoint.parquet", s.table.Version), 1e6)
	}
}

// checkpoint writes the last one up to version. Its tombstones have expired.
func (s *stream) checkpoint(version int64) {
	at, gone := *s.table, 0
	if at.Version = version - version%checkpointInterval; s.compacted >= 0 && at.Version >= s.compacted {
		gone = compactedFiles
	}
	writeCheckpoint(s.Rig, &at, s.files(at.Version)-gone, func(i int) devlake.Action { return rig.Add(fileName(gone+i), nil) })
}

// checkpointAtCutoff writes the one from which the oldest version that time travel must reach is read.
func (s *stream) checkpointAtCutoff(within time.Duration) {
	first, _ := slices.BinarySearchFunc(s.times, s.Now().Add(-retention), time.Time.Compare)
	last, _ := slices.BinarySearchFunc(s.times, s.Now().Add(within-retention), time.Time.Compare)
	s.quietly(func() {
		for version := first - 1 - (first-1)%checkpointInterval; version <= last; version += checkpointInterval {
			s.checkpoint(int64(version))
		}
		s.Put("t/_delta_log/_last_checkpoint", fmt.Appendf(nil, `{"version":%d,"size":2}`, s.table.Version-s.table.Version%checkpointInterval))
	})
}

const (
	commitInterval = 5 * time.Second
	commitsPerDay  = 24 * 60 * 60 / 5
	filesPerDay    = commitsPerDay * filesPerCommit
)

// write commits every five seconds while more says so, and returns the most commits that the table's row was behind.
func (s *stream) write(h *host, more func() bool) (behind int64) {
	for more() {
		if s.commit(); s.table.Version%checkpointInterval == 0 {
			s.checkpoint(s.table.Version)
		}
		h.deliver()
		time.Sleep(commitInterval)
		if row := s.Row(s.table.Table); row.Version >= 0 {
			behind = max(behind, s.table.Version-row.Version)
		}
	}
	return behind
}

// adoptWhileWriting keeps files for so long that none is due, so that a vacuum can be counted apart.
func (s *stream) adoptWhileWriting(read time.Duration) (took time.Duration) {
	h, began := s.host(settings.Text{MinRetention: "20d"}), s.Now()
	h.read = read
	first := s.table.Version
	behind := s.write(h, func() bool {
		took = s.Now().Sub(began)
		return s.table.Version == first || s.Row(s.table.Table).ListedAt.IsZero() && took < 3*time.Hour
	})
	used, row := h.settle(), s.Row(s.table.Table)
	report(s.test, fmt.Sprintf("adopt %d commits and %d files with %v reads, at most %d commits behind", first, row.PhysicalFiles+row.LogFiles, read, behind), used)
	if row.Version != s.table.Version || row.LiveFiles != int64(s.files(row.Version)-compactedFiles) || row.RemovedFiles != compactedFiles {
		s.test.Errorf("after version %d the ledger says %+v", s.table.Version, row)
	}
	// The checkpoint, and the commits since, are read again in each slice.
	atMost(s.test, "the blob reads", used.reads, int(s.table.Version)*102/100+100)
	atMost(s.test, "the commits that the row is behind", behind, int64(5*time.Minute/commitInterval))
	return took
}

func TestWorkloadAdoptAStreamWithSlowReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStream(newLake(t), size[int64](3050, 518_450), 30*rig.Day)
		atMost(t, "adoption", s.adoptWhileWriting(80*time.Millisecond), time.Hour)
	})
}

func TestWorkloadAdoptVacuumAndRelistAStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStream(newLake(t), size[int64](12_050, 518_450), 30*rig.Day)
		atMost(t, "adoption", s.adoptWhileWriting(smallCall), time.Hour)

		h := s.host(settings.Text{Mode: "delete"})
		s.checkpointAtCutoff(time.Minute)
		vacuum := report(t, "vacuum 1,000 of its files", h.timersJobs())
		if row := s.Row(s.table.Table); row.ReclaimedFiles != compactedFiles {
			t.Errorf("the ledger says %+v", row)
		}
		atMost(t, "the vacuum's blob reads", vacuum.reads, 499)
		atMost(t, "the blobs that the vacuum lists", vacuum.listed, 5000)
		echo := h.settle()

		until := s.table.Version + size[int64](20, 100)
		began := s.Now()
		s.write(h, func() bool { return s.table.Version < until })
		commits, perDay := h.settle(), float64(rig.Day)/float64(s.Now().Sub(began))

		s.Skip(rig.Day)
		relist := report(t, "its daily relist", h.timersJobs())
		row := s.Row(s.table.Table)
		atMost(t, "the relist", relist.busy, size(10*time.Second, 2*time.Minute))
		atMost(t, "the relist's blob reads", relist.reads, size(100, 499))
		atMost(t, "the time since the relist", s.Now().Sub(row.ListedAt), time.Minute)

		// In a steady state every file is compacted and deleted, and every commit is cleaned up.
		const batches = float64(filesPerDay) / compactedFiles
		day := overheadOf(t, 1)
		day.rows, day.freedGB = float64(row.PhysicalFiles+row.LogFiles+auditDays*filesPerDay), monthDays*filesPerDay*0.001
		day.vacuums = batches * vacuum.dollars()
		day.changes, day.relists = commits.dollars()*perDay+batches*1.5*echo.dollars(), withSoftDelete(relist, filesPerDay+commitsPerDay)
		reportBill(t, "one stream", day, 42)

		// Applying a compaction's commit edits as many rows as the events of its deletes do.
		jobs, relist := s.followByTimer(h)
		day.changes, day.relists = jobs+batches*echo.dollars(), withSoftDelete(relist, filesPerDay+commitsPerDay)
		reportBill(t, "that stream without events", day, 5)
	})
}

// followByTimer has the stream go on without events. It returns the dollars of a day's jobs, and the next relist.
func (s *stream) followByTimer(h *host) (jobs float64, relist usage) {
	s.Quiet = true
	write := func() {
		for range sweepInterval / commitInterval {
			s.Skip(commitInterval)
			s.commitWithoutCheckpoint()
			s.Remove(s.table.Prefix() + devlake.CommitPath(s.cleaned))
			s.cleaned++
		}
	}
	write()
	h.queue([]string{message(s.table)}) // any job finds that commits come with no event
	h.settle()
	sweeps := size(3, int(rig.Day/sweepInterval)-12)
	for range sweeps {
		write()
		jobs += h.timersJobs().dollars() * float64(rig.Day/sweepInterval) / float64(sweeps)
		pinned(s.test, "the version after a sweep", s.Row(s.table.Table).Version, s.table.Version)
	}
	s.checkpoint(s.table.Version)
	s.Skip(15 * time.Minute)
	h.timersJobs()
	s.Skip(sweepInterval)
	pinned(s.test, "the jobs that are queued once it is quiet", h.timersJobs().runs, 0)
	s.Skip(s.Row(s.table.Table).ListedAt.Add(rig.Day).Sub(s.Now()))
	return jobs, report(s.test, "its daily relist without events", h.timersJobs())
}

func TestWorkloadACommitToACatalogManagedTable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStream(newLake(t), size[int64](3050, 172_850), 10*rig.Day, "catalogManaged")
		s.adopt(policy, s.table)
		h := s.host(policy)
		commit := func() usage {
			if s.commit(); s.table.Version%checkpointInterval == 0 {
				s.checkpoint(s.table.Version)
			}
			return h.settle()
		}
		used := report(t, "a commit to a catalog-managed table", commit())
		pinned(t, "its listings", used.listings, 0)
		pinned(t, "its requests", used.requests(), 15)
		var retries []usage
		for range 48 {
			s.Skip(time.Hour)
			if used := commit(); used.listings > 0 {
				retries = append(retries, used)
			}
		}
		report(t, fmt.Sprintf("the last of its %d retries in two days", len(retries)), retries[len(retries)-1])
		atMost(t, "the retries", len(retries), 6)
		atMost(t, "the blobs that a retry lists", retries[len(retries)-1].listed, 5000)
	})
}

func TestTheTimerFollowsAStreamWithoutEventsFromItsAdoptionOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStream(newLake(t), 150, 150*commitInterval)
		s.Quiet = true
		s.adopt(policy, s.table)
		h := s.host(policy)
		for range 2 {
			for range sweepInterval / commitInterval {
				s.Skip(commitInterval)
				s.commit()
			}
			h.timersJobs()
			pinned(t, "the live files after a sweep", s.Row(s.table.Table).LiveFiles, int64(s.files(s.table.Version)))
		}
	})
}
