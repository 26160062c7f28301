package cleanup_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/deltaledger/deltaledger/delta"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/cleanup"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

const day = rig.Day

// sparkLog is one of the tables that Spark 4.0.1 with Delta 4.4.0 wrote, with its files as old as they were then.
type sparkLog struct {
	*testing.T
	dir   string
	RanAt time.Time
	// AgeDays has each file's age at RanAt.
	AgeDays map[string]float64
	need    cleanup.Need
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func unpack(t *testing.T) string {
	packed, err := os.Open("testdata/log-cleanup.tar.gz")
	must(t, err)
	defer packed.Close()
	dir := t.TempDir()
	must(t, rig.Unpack(packed, dir))
	return dir
}

func open(t *testing.T, all, name string) *sparkLog {
	l := &sparkLog{T: t, dir: t.TempDir(), need: cleanup.Need{Version: math.MaxInt64 - 1}}
	must(t, os.CopyFS(l.dir, os.DirFS(filepath.Join(all, name, "table"))))
	text, err := os.ReadFile(filepath.Join(all, name, "expected.json"))
	must(t, err)
	must(t, json.Unmarshal(text, l))
	for path, days := range l.AgeDays {
		l.age(path, days)
	}
	return l
}

func (l *sparkLog) age(path string, days float64) {
	at := l.RanAt.Add(-time.Duration(days * float64(day))).Truncate(time.Second)
	must(l.T, os.Chtimes(filepath.Join(l.dir, path), at, at))
}

func name(version int, suffix string) string {
	return fmt.Sprintf("_delta_log/%020d.%s", version, suffix)
}

func (l *sparkLog) put(path, content string, days float64) {
	must(l.T, os.WriteFile(filepath.Join(l.dir, path), []byte(content), 0o600))
	l.age(path, days)
}

func (l *sparkLog) remove(paths ...string) {
	for _, path := range paths {
		must(l.T, os.Remove(filepath.Join(l.dir, path)))
	}
}

// damageStatistics flips the last byte of a checkpoint's column add.stats.
func (l *sparkLog) damageStatistics(path string, days float64) {
	content, err := os.ReadFile(filepath.Join(l.dir, path))
	must(l.T, err)
	file, err := parquet.OpenFile(bytes.NewReader(content), int64(len(content)))
	must(l.T, err)
	stats, _ := file.Schema().Lookup("add", "stats")
	chunk := file.Metadata().RowGroups[0].Columns[stats.ColumnIndex].MetaData
	content[cmp.Or(chunk.DictionaryPageOffset, chunk.DataPageOffset)+chunk.TotalCompressedSize-1] ^= 0xff
	l.put(path, string(content), days)
}

// named returns the file that Spark wrote whose path begins so.
func (l *sparkLog) named(prefix string) string {
	for path := range l.AgeDays {
		if strings.HasPrefix(path, prefix) {
			return path
		}
	}
	return prefix
}

func sidecarOf(l *sparkLog, version int) string {
	return l.named(fmt.Sprintf("_delta_log/_sidecars/%020d", version))
}

// expire makes the versions through last 40 days old or more, in order.
func (l *sparkLog) expire(last int) {
	for path := range l.AgeDays {
		var version int
		if _, err := fmt.Sscanf(path, "_delta_log/%020d", &version); err == nil && version <= last {
			l.age(path, float64(50-version))
		}
	}
}

var shorten = strings.NewReplacer("_delta_log/", "", "checkpoint", "cp", ".parquet", "")

// short spells "_delta_log/00000000000000000003.checkpoint.parquet" as "3.cp".
func short(path string) string {
	path = regexp.MustCompile(`[0-9a-f]{8}-[0-9a-f-]{27}`).ReplaceAllString(shorten.Replace(path), "ID")
	return regexp.MustCompile(`\b0+(\d)`).ReplaceAllString(path, "$1")
}

// clean returns the last commit that goes, and then every other file in its order, without the checksums of those commits.
func (l *sparkLog) clean() (log *cleanup.Log, counted, planned classify.Count, gone string) {
	ctx := l.Context()
	root, err := blobstore.Folder(l.dir)
	must(l.T, err)
	latest, err := root.Log().Snapshot(ctx)
	must(l.T, err)
	log, err = cleanup.FindLog(ctx, root, cleanup.Query{
		Rules: cleanup.RulesOf(latest.Metadata), Periods: classify.Periods{Retention: 7 * day, Grace: 7 * day}, Now: l.RanAt, Need: l.need,
	})
	must(l.T, err)
	counted = log.Expired()
	must(l.T, log.Prove(ctx))

	var files []blobstore.Blob
	for commits, err := range log.Commits(ctx) {
		must(l.T, err)
		files = append(files, commits...)
	}
	commits := len(files)
	for others, err := range log.Others(ctx, log.Start()) {
		must(l.T, err)
		files = append(files, others...)
	}
	sidecars, err := log.Sidecars(ctx, true)
	must(l.T, err)
	readable := func() (versions []int64) {
		for version := max(log.Start(), 0); version <= latest.Position.Version; version++ {
			if _, err := root.Log().SnapshotAt(ctx, version); err == nil {
				versions = append(versions, version)
			}
		}
		return versions
	}
	before := readable()
	var names []string
	for i, file := range append(files, sidecars...) {
		planned.Add(1, file.Bytes)
		_, hadCommit := l.AgeDays[strings.Replace(file.Name, ".crc", ".json", 1)]
		if i == commits-1 || i >= commits && (!strings.HasSuffix(file.Name, ".crc") || !hadCommit) {
			names = append(names, short(file.Name))
		}
		l.remove(file.Name)
	}
	if after := readable(); !slices.Equal(before, after) {
		l.Errorf("of the versions %v, only %v can still be read", before, after)
	}
	return log, counted, planned, strings.Join(names, " ")
}

func TestSparksLogsAreCleanedByOurRule(t *testing.T) {
	all := unpack(t)
	const uuid = "11111111-2222-4333-8444-555555555555"
	for _, c := range []struct {
		title, table string
		change       func(*sparkLog)
		gone, why    string
		// damaged means that only opening a file shows it, so that the count is higher than the plan.
		damaged bool
	}{
		{table: "classic", gone: "2.json"},
		{table: "compacted_and_staged", gone: "5.json .1.json.ID.tmp 0.2.compacted.json 3.cp 4.7.compacted.json _staged_commits/5.ID.json _staged_commits/6.ID.json"},
		{table: "disabled", why: "enableExpiredLogCleanup"},
		{table: "ict_files_old", why: "in-commit timestamp"},
		{table: "ict_files_young"},
		{table: "multipart", gone: "2.json"},
		{table: "multipart_incomplete", gone: "2.json"},
		{table: "no_checkpoint_before_cutoff"},
		{table: "no_last_checkpoint", why: "_last_checkpoint is missing"},
		{table: "nonmonotonic", gone: "2.json", why: "by timestamp"},
		{table: "protection_above", gone: "9.json 2.cp 7.cp 8.cp 9.cp"},
		{table: "protection_below", why: "protects its checkpoints before version 10"},
		{table: "v2_sidecars", gone: "5.json 3.cp.ID.json _sidecars/3.cp.1.1.ID _sidecars/unnamed-old"},

		{title: "the commit of the checkpoint is young", table: "classic", gone: "2.json", change: func(l *sparkLog) { l.expire(5) }},
		{title: "a young commit amid expired ones", table: "classic", gone: "2.json", why: "by timestamp", change: func(l *sparkLog) {
			l.expire(7)
			l.age(name(4, "json"), 5)
		}},
		{title: "a tie in time", table: "classic", gone: "2.json", why: "by timestamp", change: func(l *sparkLog) {
			l.expire(7)
			l.age(name(6, "json"), 45)
		}},
		{title: "the day of the cutoff has not ended", table: "classic", change: func(l *sparkLog) {
			l.age(name(3, "json"), 30.1)
			l.age(name(4, "json"), 30.05)
		}},
		{title: "a truncated checkpoint", table: "classic", gone: "2.json", why: "cannot be read", damaged: true, change: func(l *sparkLog) {
			l.expire(7)
			l.put(name(6, "checkpoint.parquet"), "PAR1", 44)
		}},
		{title: "damage in a column that only engines use", table: "classic", gone: "2.json", why: "cannot be read", damaged: true, change: func(l *sparkLog) {
			l.expire(7)
			l.damageStatistics(name(6, "checkpoint.parquet"), 44)
		}},
		{title: "a truncated commit", table: "classic", gone: "2.json", why: "00006.json", damaged: true, change: func(l *sparkLog) {
			l.expire(7)
			l.put(name(6, "json"), "{", 44)
		}},
		{title: "the checkpoint of another version", table: "classic", gone: "2.json", why: "counts", damaged: true, change: func(l *sparkLog) {
			l.expire(7)
			content, err := os.ReadFile(filepath.Join(l.dir, name(3, "checkpoint.parquet")))
			must(l.T, err)
			l.put(name(6, "checkpoint.parquet"), string(content), 44)
		}},
		{title: "a gap after the checkpoint", table: "classic", why: "a commit is missing", change: func(l *sparkLog) { l.remove(name(7, "json")) }},
		{title: "a gap before it", table: "classic", gone: "5.json 3.cp", change: func(l *sparkLog) {
			l.expire(7)
			l.remove(name(4, "json"))
		}},
		{title: "a hint that lags", table: "classic", gone: "2.json", why: "names version 3", change: func(l *sparkLog) {
			l.expire(7)
			l.put("_delta_log/_last_checkpoint", `{"version":3,"size":6}`, 1)
		}},
		{title: "a pin", table: "classic", gone: "2.json", why: "a pin needs version 5", change: func(l *sparkLog) {
			l.expire(7)
			l.need = cleanup.Need{Version: 5, Who: "a pin"}
		}},
		{title: "stray parts", table: "multipart_incomplete", gone: "8.json 3.cp.1.2 3.cp.2.2 6.cp.1.3 6.cp.3.3", change: func(l *sparkLog) { l.expire(9) }},
		{title: "litter", table: "classic", gone: "0.crc _commit_ID.json.tmp", change: func(l *sparkLog) {
			l.remove(name(0, "json"), name(1, "json"), name(2, "json"), name(2, "crc"))
			delete(l.AgeDays, name(0, "json"))
			l.age(name(1, "crc"), 3)
			l.put("_delta_log/_commit_"+uuid+".json.tmp", "{}", 40)
			l.put("_delta_log/_commit_"+strings.ToUpper("a"+uuid[1:])+".json.tmp", "{}", 3)
			l.put("_delta_log/."+name(5, "json.")[len("_delta_log/"):]+uuid+".tmp", "{}", 40)
			l.put("_delta_log/notes.json", "{}", 40)
		}},
		{title: "a missing sidecar", table: "v2_sidecars", gone: "2.json _sidecars/unnamed-old", why: "sidecar is missing", damaged: true, change: func(l *sparkLog) {
			l.remove(sidecarOf(l, 6))
		}},
		{title: "a checkpoint that may name any sidecar", table: "v2_sidecars", gone: "5.json 3.cp.ID.json", why: "any sidecar may be needed", change: func(l *sparkLog) {
			l.put(name(8, "checkpoint."+uuid+".json"), "{", 2)
		}},
		{title: "a sidecar of two checkpoints", table: "v2_sidecars", gone: "5.json 3.cp.ID.json _sidecars/unnamed-old", change: func(l *sparkLog) {
			l.expire(9)
			l.remove(name(6, "crc"), name(9, "crc"), l.named(name(6, "checkpoint")), l.named(name(9, "checkpoint")), sidecarOf(l, 6), sidecarOf(l, 9))
			content, err := os.ReadFile(filepath.Join(l.dir, l.named(name(3, "checkpoint"))))
			must(l.T, err)
			l.put(name(6, "checkpoint."+uuid+".json"), strings.Replace(string(content), `"version":3`, `"version":6`, 1), 44)
			l.put("_delta_log/_last_checkpoint", `{"version":6,"size":6}`, 44)
		}},
		{title: "in-commit timestamps and no checksums", table: "ict_files_old", why: "in-commit timestamp", damaged: true, change: func(l *sparkLog) {
			l.remove(name(3, "crc"), name(6, "crc"))
		}},
	} {
		t.Run(c.table+" "+c.title, func(t *testing.T) {
			l := open(t, all, c.table)
			if c.change != nil {
				c.change(l)
			}
			log, counted, planned, gone := l.clean()
			if gone != c.gone || !strings.Contains(log.Why, c.why) || c.why == "" && log.Why != "" {
				t.Errorf("took %q because %q, want %q and %q", gone, log.Why, c.gone, c.why)
			}
			if (counted != planned) != c.damaged {
				t.Errorf("counted %+v and planned %+v", counted, planned)
			}
			if _, left, again, gone := l.clean(); again.Files > 0 || left.Files > 0 && !c.damaged {
				t.Errorf("a second run counted %+v and took %q", left, gone)
			}
		})
	}
}

func TestProtectedCheckpointsStayWhileACommitBelowTheProtectedVersionDoes(t *testing.T) {
	l := open(t, unpack(t), "protection_above")
	root, err := blobstore.Folder(l.dir)
	must(t, err)
	log, err := cleanup.FindLog(t.Context(), root, cleanup.Query{Rules: cleanup.Rules{Retention: 30 * day, ProtectedBefore: 10}, Now: l.RanAt, Need: l.need})
	must(t, err)
	must(t, log.Prove(t.Context()))
	for files := range log.Others(t.Context(), 8) { // as under a plan from before the protection
		t.Errorf("%s goes, and %d more", files[0].Name, len(files)-1)
	}
}

func TestAFolderWithTwoMarkersCountsOnce(t *testing.T) {
	markers := []blobstore.Blob{{Name: "a/", Unslashed: true}, {Name: "a/"}, {Name: "b/", Unslashed: true}, {Name: "b/"}}
	found := cleanup.FoldersOf(new(classify.Layout), blobstore.Page{Blobs: []blobstore.Blob{{Name: "a/x.parquet"}}, Directories: markers})
	if !slices.Equal(found.MaybeEmpty, []string{"b/"}) {
		t.Errorf("%q are empty", found.MaybeEmpty)
	}
}

func TestAPropertyInDoubtKeepsTheLog(t *testing.T) {
	for properties, want := range map[string]cleanup.Rules{
		"":                                                 {Retention: 30 * day},
		"delta.logRetentionDuration=2 days":                {Retention: 2 * day},
		"delta.logretentionduration=2 days":                {Retention: 30 * day},
		"DELTA.LOGRETENTIONDURATION=60 days":               {Retention: 60 * day},
		"delta.enableExpiredLogCleanup=TRUE":               {Retention: 30 * day},
		"delta.logRetentionDuration=a while":               {Forbidden: "does not parse"},
		"delta.enableExpiredLogCleanup=yes":                {Forbidden: "set it to 'true'"},
		"delta.enableexpiredlogcleanup=false":              {Forbidden: "set it to 'true'"},
		"delta.requireCheckpointProtectionBeforeVersion=x": {Forbidden: "does not parse"},
	} {
		key, value, _ := strings.Cut(properties, "=")
		got := cleanup.RulesOf(&delta.Metadata{Properties: map[string]string{key: value}})
		if want.Forbidden == "" && got != want || !strings.Contains(got.Forbidden, want.Forbidden) {
			t.Errorf("%q gives %+v, want %+v", properties, got, want)
		}
	}
}

func TestTheForecastNamesTheDayOnWhichAFileGoes(t *testing.T) {
	l := open(t, unpack(t), "classic")
	root, err := blobstore.Folder(l.dir)
	must(t, err)
	page, err := root.List(t.Context(), blobstore.Query{})
	must(t, err)
	forecast := cleanup.NewForecast(page.Blobs, cleanup.Rules{Retention: 30 * day}, 7*day, l.RanAt)
	if _, awaits := forecast.DueAt(blobstore.Blob{Name: name(9, "json")}); !awaits {
		t.Error("the latest commit needs no later checkpoint")
	}
	dueAt, awaits := forecast.DueAt(blobstore.Blob{Name: name(5, "json")})
	for i, want := range []string{"2.json", "5.json 3.cp"} {
		l.RanAt = dueAt.Add(time.Duration(i-1) * time.Second)
		if _, _, _, gone := l.clean(); gone != want || awaits {
			t.Errorf("at %v, %q went, want %q", l.RanAt, gone, want)
		}
	}
}
