package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/internal/azure/auth"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/pause"
)

// The probe's files. Each check has its own, so that one's failure does not spoil the next.
var (
	young = []string{"young/a.bin", "young/b c.bin"}
	// awkward are names as partitions give them, and lookalikes are what a wrong decoding of those would reach.
	awkward    = []string{"names/at=12%3A00/a.bin", "names/b%20c.bin", "names/d+e.bin", "names/f%2Fg.bin", "names/h#i?j.bin", "names/k l&m'n;o.bin", "names/é日本.bin"}
	lookalikes = []string{"names/at=12:00/a.bin", "names/b c.bin", "names/d e.bin", "names/f/g.bin", "names/h"}
	batched    = []string{"batch/a.bin", "batch/b%20c.bin"}
)

const (
	renameFrom, renameTo = "rename/a%3A b.tmp", "rename/c%3A d.bin"
	deleted              = "deleted/at=12%3A00 a+b.bin"
	fullFolder           = "full"
	inFullFolder         = fullFolder + "/a.bin"
)

func probeFiles() []string {
	return slices.Concat(young, awkward, lookalikes, batched, []string{renameFrom, deleted, inFullFolder})
}

// check is one assumption, and what to do if it does not hold.
type check struct {
	subject string
	try     func(context.Context) (Finding, error)
	fix     string
}

func (p *probe) checks() []check {
	const stayInDryRun = "keep VACUUM_MODE at dry-run, do not run `vacuum` or `apply` on this account, and report this"
	return []check{
		{"listing", p.listing, stayInDryRun},
		{"conditional delete", p.conditionalDelete, stayInDryRun},
		{"awkward names", p.awkwardNames, stayInDryRun},
		{"batch delete", p.batchDelete, "nothing, unless vacuums are too slow: they fall back on single deletes"},
		{"rename", p.rename, "report this; a renamed file's wait counts from its arrival either way"},
		{"deleted files", p.deletedFiles, "do not rely on `undelete`, `erasure` or SoftDeletedBytes on this account, and report this"},
		{"undelete", p.undelete, "try a restore in the portal before you rely on soft delete, and report this"},
		{"folder delete", p.folderDelete, "leave VACUUM_FOLDERS off, do not use --folders, and report this"},
		{"events", p.events, "report this; until it is mended, the figures of such files are right only after a relist"},
	}
}

// stored lists the folder.
func (p *probe) stored(ctx context.Context) (map[string]blobstore.Blob, error) {
	stored := map[string]blobstore.Blob{}
	for page, err := range p.Pages(ctx, blobstore.Query{}) {
		if err != nil {
			return nil, err
		}
		for _, blob := range page.Blobs {
			stored[blob.Name] = blob
		}
	}
	return stored, nil
}

// sortOut splits names by whether they are listed.
func (p *probe) sortOut(ctx context.Context, names []string) (present, absent []string, _ error) {
	stored, err := p.stored(ctx)
	for _, name := range names {
		if stored[name].Name != "" {
			present = append(present, name)
		} else {
			absent = append(absent, name)
		}
	}
	return present, absent, err
}

func (p *probe) listing(ctx context.Context) (Finding, error) {
	stored, err := p.stored(ctx)
	if err != nil {
		return Finding{}, err
	}
	for _, name := range probeFiles() {
		switch listed, found := stored[name], p.written[name]; {
		case listed.Name == "" || found.Name == "":
			return failed("%q was written, and is not listed or not found under that name", name), nil
		case listed.Bytes != blobstore.ScratchBytes || listed.ETag != found.ETag || !listed.WrittenAt.Equal(found.WrittenAt):
			return failed("a listing and a look-up differ on the size, ETag or time of %q", name), nil
		}
	}
	return passed("%d files are listed and found under the names that they were given", len(probeFiles())), nil
}

// times are when the first and the last of some files were written, by storage's clock.
func (p *probe) times(names []string) (first, last time.Time) {
	for _, name := range names {
		first, last = classify.Earliest(first, p.written[name].WrittenAt), classify.Latest(last, p.written[name].WrittenAt)
	}
	return first, last
}

// delete deletes files that are old enough, and fails unless storage says that it did.
func (p *probe) delete(ctx context.Context, names ...string) (singly bool, _ error) {
	_, last := p.times(names)
	results, singly := p.Delete(ctx, names, last.Add(time.Second))
	return singly, expect(results, names, blobstore.Deleted, "deleted")
}

func expect(results []blobstore.Result, names []string, outcome blobstore.Outcome, as string) error {
	for i, result := range results {
		if result.Err != nil {
			return result.Err
		}
		if result.Outcome != outcome {
			return fmt.Errorf("storage did not report %q as %s", names[i], as)
		}
	}
	return nil
}

// conditionalDelete tries both ways in which a vacuum deletes.
func (p *probe) conditionalDelete(ctx context.Context) (Finding, error) {
	first, _ := p.times(young)
	for _, names := range [][]string{young, young[:1]} {
		results, _ := p.Delete(ctx, names, first.Add(-time.Second))
		if _, lost, err := p.sortOut(ctx, names); err != nil || len(lost) > 0 {
			return failed("storage deleted %q, though they were written after the cutoff", lost), err
		}
		if err := expect(results, names, blobstore.TooYoung, "written after the cutoff"); err != nil {
			return Finding{}, err
		}
	}
	return passed("a file that was written after the cutoff is kept"), nil
}

func (p *probe) awkwardNames(ctx context.Context) (Finding, error) {
	_, failure := p.delete(ctx, awkward...)
	if _, lost, err := p.sortOut(ctx, lookalikes); err != nil || len(lost) > 0 {
		return failed("deletes of other names took %q", lost), err
	}
	if left, _, err := p.sortOut(ctx, awkward); err != nil || failure == nil && len(left) > 0 {
		return failed("storage reported %q as deleted, and still lists them", left), err
	}
	return passed("deletes of names with %%, +, #, ?, spaces and accents take those files and no others"), failure
}

func (p *probe) batchDelete(ctx context.Context) (Finding, error) {
	if singly, err := p.delete(ctx, batched...); err != nil || singly {
		return failed("storage does not take conditional deletes in a batch"), err
	}
	return passed("conditional deletes go in one batch"), nil
}

func (p *probe) isFlat() (why string, flat bool) {
	if p.protection.NamespaceUnknown {
		return "this identity may not read whether the account has a hierarchical namespace", true
	}
	return "the account has no hierarchical namespace", !p.protection.Hierarchical
}

func (p *probe) rename(ctx context.Context) (Finding, error) {
	if why, flat := p.isFlat(); flat {
		return skipped(why), nil
	}
	if err := p.Rename(ctx, renameFrom, renameTo); err != nil { // the product itself never renames
		return skipped("the dfs endpoint did not rename a file: " + err.Error()), nil //nolint:nilerr // it is the finding
	}
	found, err := p.Look(ctx, []string{renameFrom, renameTo})
	if err != nil || len(found) != 1 || found[renameTo].Name == "" {
		return failed("after a rename, the file is not found under its new name alone"), err
	}
	p.written[renameTo] = found[renameTo]
	return keptTime("a rename", p.written[renameFrom], found[renameTo]), nil
}

func keptTime(change string, before, after blobstore.Blob) Finding {
	if !after.WrittenAt.Equal(before.WrittenAt) {
		return failed("%s moved Last-Modified by %v", change, after.WrittenAt.Sub(before.WrittenAt))
	}
	return passed("%s keeps Last-Modified", change)
}

// retains is false, with the reason, if nothing can be expected of a deleted file.
func (p *probe) retains() (why string, _ bool) {
	if p.protection.SoftDeleteUnknown {
		why = "no deleted file is kept, and this identity may not read whether soft delete is on"
	} else {
		why = "soft delete is off"
	}
	return why, p.protection.SoftDeleteDays > 0 || p.protection.Versioning
}

func (p *probe) deletedFiles(ctx context.Context) (Finding, error) {
	if _, err := p.delete(ctx, deleted); err != nil {
		return Finding{}, err
	}
	why, expected := p.retains()
	if !expected && !p.protection.SoftDeleteUnknown {
		return skipped(why), nil
	}
	for page, err := range p.RetainedPages(ctx, blobstore.Query{}) {
		if err != nil {
			return Finding{}, err
		}
		if slices.ContainsFunc(page.Retained, func(r blobstore.Retained) bool { return r.Name == deleted && r.Bytes == blobstore.ScratchBytes }) {
			return passed("a deleted file is listed, with its size"), nil
		}
	}
	if !expected {
		return skipped(why), nil
	}
	return failed("a deleted file is not listed with its size, though the account should keep it"), nil
}

func (p *probe) undelete(ctx context.Context) (Finding, error) {
	why, expected := p.retains()
	switch back, err := p.Undelete(ctx, deleted, blobstore.ScratchBytes); {
	case errors.Is(err, blobstore.ErrLost) && !expected:
		return skipped(why), nil
	case err != nil:
		return Finding{}, err
	case back.Existed:
		return skipped("the file could not be deleted first"), nil
	case p.protection.Versioning:
		return passed("a deleted file comes back, as a copy of its last version"), nil
	default:
		return keptTime("an undelete", p.written[deleted], back.Blob), nil
	}
}

func (p *probe) folderDelete(ctx context.Context) (Finding, error) {
	if why, flat := p.isFlat(); flat {
		return skipped(why), nil
	}
	result := p.DeleteFolder(ctx, fullFolder)
	if _, lost, err := p.sortOut(ctx, []string{inFullFolder}); err != nil || len(lost) > 0 {
		return failed("the delete of a folder took the file in it"), err
	}
	if failure, ok := errors.AsType[*auth.Failure](result.Err); ok && failure.Status == 0 {
		return skipped("the dfs endpoint did not answer: " + result.Err.Error()), nil
	}
	if err := expect([]blobstore.Result{result}, []string{fullFolder}, blobstore.InUse, "not empty"); err != nil {
		return Finding{}, err
	}
	if _, err := p.delete(ctx, inFullFolder); err != nil {
		return Finding{}, err
	}
	return passed("a folder goes only once it is empty"), expect([]blobstore.Result{p.DeleteFolder(ctx, fullFolder)}, []string{fullFolder}, blobstore.Deleted, "deleted")
}

func (p *probe) events(ctx context.Context) (Finding, error) {
	if p.listener == nil {
		return skipped(p.deaf), nil
	}
	names := probeFiles()
	if p.written[renameTo].Name != "" {
		names = append(names, renameTo)
	}
	for end := time.Now().Add(p.EventWait); ; {
		heard, err := p.listener.Heard(ctx)
		if err != nil {
			return Finding{}, err
		}
		strange := slices.DeleteFunc(slices.Clone(heard), func(name string) bool {
			return slices.ContainsFunc(names, func(ours string) bool { return strings.HasPrefix(ours+"/", name+"/") })
		})
		missing := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(heard, name) })
		switch late := !time.Now().Before(end); {
		case len(strange) > 0:
			return failed("events name files as %q, which is not how they were written", strange), nil
		case len(missing) == 0:
			return passed("all %d names arrive in events as they were written", len(names)), nil
		case late && len(heard) == 0:
			return skipped(fmt.Sprintf("no event reached the app in %v; the subscription may leave this folder out, or the app was starting cold, "+
				"so try again", p.EventWait)), nil
		case late:
			return failed("in %v, events came for other files but not for %q; try again, in case they were only late", p.EventWait, missing), nil
		}
		p.Progress("waiting for events", int64(len(names)-len(missing)), int64(len(names)))
		if err := pause.For(ctx, min(time.Second, time.Until(end))); err != nil {
			return Finding{}, err
		}
	}
}
