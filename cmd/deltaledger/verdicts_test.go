package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/deltaledger/deltaledger/internal/dev/devlake"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

// daysAgo writes in the past. That moves the clock of the whole package's Azurite, so the test must not be parallel.
func (s *shell) daysAgo(days int, write func()) {
	s.Skip(-time.Duration(days) * rig.Day)
	defer s.Skip(time.Duration(days) * rig.Day)
	write()
}

type keptFile struct {
	Path, KeptBy string
	Reclaimable  bool
}

// judgement is what a script reads of a table and its files, from any command.
type judgement struct {
	Status, Blockers, Attention    string
	ReclaimableFiles, DeletedFiles int64
	Files, Held                    []keptFile
}

func fileNamed(files []keptFile, path string) keptFile {
	if i := slices.IndexFunc(files, func(file keptFile) bool { return file.Path == path }); i >= 0 {
		return files[i]
	}
	return keptFile{}
}

func TestEveryCommandSeesWhatBlocksATableFromOutsideItsLog(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		blocker string
		write   func(*shell)
	}{
		"Hudi writes above":         {"other-writer", func(s *shell) { s.PutFiller("t/.hoodie/20260101.commit", 1) }},
		"a Spark sink writes above": {"other-writer", func(s *shell) { s.PutFiller("t/_spark_metadata/7", 1) }},
		"a torn clone lies inside": {"other-table", func(s *shell) {
			s.NewTable("t/d=1/backup").Commit("CLONE", rig.Add("../live.parquet", nil))
			s.Put("t/d=1/backup/"+devlake.CommitPath(1), []byte("{torn"))
		}},
		"a torn table lies above": {"other-table", func(s *shell) {
			s.NewTable("t").Write()
			s.Put("t/"+devlake.CommitPath(1), []byte("{torn"))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShell(t).with(noFloor)
			table := s.dueTable("t/d=1", "dead.parquet").String()
			c.write(s)
			checkVersions := func(when string) {
				if v := document[struct{ OldestVersion, OldestAfterVacuum int64 }](s, 0, "versions", table); v.OldestAfterVacuum != v.OldestVersion {
					t.Errorf("%s, versions says that a vacuum would take something: %+v", when, v)
				}
			}
			checkVersions("before adoption")
			s.run(3, "vacuum", table)
			checkVersions("after adoption")
			for _, command := range [][]string{{"inspect", table, "--files"}, {"files", table}} {
				got := document[judgement](s, 0, command...)
				if got.Status != "blocked" || got.Blockers != c.blocker || got.ReclaimableFiles != 0 || fileNamed(got.Files, "dead.parquet").KeptBy != "blocked" {
					t.Errorf("%s gives %+v, want it blocked by %s", command[0], got, c.blocker)
				}
			}
		})
	}
}

func TestEveryCommandNamesTheRuleThatKeepsAFile(t *testing.T) {
	for _, c := range []struct{ rule, path, keptBy string }{
		{"mode: dry-run", "dead.parquet", "policy"},
		{"orphans: keep", "orphan.parquet", "policy"},
		{"maxDeleteBytesPerDay: 500B", "dead.parquet", "limit"},
		{"maxDeleteFilesPerDay: 1", "dead.parquet", "limit"}, // which the orphan spends
	} {
		t.Run(c.rule, func(t *testing.T) {
			s := newShell(t)
			table := s.NewTable("t")
			s.daysAgo(20, func() {
				table.Write("dead.parquet", "live.parquet")
				table.Put("orphan.parquet")
			})
			s.daysAgo(10, func() { table.Remove("dead.parquet") })
			s.Must(os.WriteFile(filepath.Join(s.dir, "policy.yaml"), fmt.Appendf(nil, "rules: [{tables: %s, %s}]", table, c.rule), 0o600))
			s.run(0, "policy", "apply", "policy.yaml")
			if strings.HasPrefix(c.rule, "maxDelete") {
				s.run(0, "vacuum", table.String())
			} else {
				s.run(0, "sync", table.String())
			}

			for command, file := range map[string]keptFile{
				"why":   document[keptFile](s, 0, "why", table.String(), c.path),
				"files": fileNamed(document[judgement](s, 0, "files", table.String()).Files, c.path),
			} {
				if file.KeptBy != c.keptBy {
					t.Errorf("%s gives %+v, want it kept by %s", command, file, c.keptBy)
				}
			}
			if text, _ := s.run(0, "why", table.String(), c.path); strings.Contains(text, "deletes it now") {
				t.Errorf("why says: %s", text)
			}
		})
	}
}

func TestAShellThatLacksATablesAccountSaysSo(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	s.dueTable("outer")
	inner := s.dueTable("outer/inner")
	s.run(0, "sync", s.Container.Container)
	s.run(0, "pin", inner.String(), "--name", "keep", "--version", "0")
	for _, name := range s.Names("outer/inner/_delta_log/") {
		s.Remove(name)
	}
	s.run(0, "sync", s.Container.Container)

	empty := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<EnumerationResults/>") }))
	defer empty.Close()
	elsewhere := s.with("LAKE_STORAGE=" + empty.URL + "/other?sig=x")
	holdAll := "hold --tables " + s.Container.Container + " --name all --reason audit"
	for _, commandLine := range []string{"rebuild", "doctor", "report", "holds", holdAll, "release --name keep"} {
		output, _ := elsewhere.command(strings.Fields(commandLine)...).CombinedOutput()
		if text := string(output); strings.Contains(text, "goroutine") || commandLine == "rebuild" && !strings.Contains(text, "LAKE_STORAGE") {
			t.Errorf("%s printed:\n%.600s", commandLine, text)
		}
	}
}
