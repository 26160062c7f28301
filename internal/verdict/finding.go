package verdict

import (
	"fmt"
	"time"

	"github.com/deltaledger/deltaledger/internal/classify"
)

// Finding is a verdict as the commands report it.
type Finding struct {
	Path        string
	Bytes       int64
	State       classify.State
	Reclaimable bool
	EligibleAt  time.Time `json:",omitzero"`
	Reason      string
	KeptBy      classify.KeptBy
	// Held means that it counts among the table's HeldFiles.
	Held bool `json:"-"`
}

// Finding puts the verdict into words. Only this file does that, and no code may parse them.
func (v *Verdict) Finding() Finding {
	f := Finding{Path: v.File.Path, Bytes: v.File.BytesIn(v.State), State: v.State, Reclaimable: v.Reclaimable(), Reason: v.origin(), KeptBy: v.Keep.By}
	f.Held = v.held()
	if !v.Need().Keeps() {
		f.EligibleAt = v.DueAt
	}
	if v.dated() && (v.State.Unneeded() || !v.MayGo()) {
		f.Reason += "; " + v.outlook()
	}
	return f
}

// Overridden is the finding of a file that is due only by a --retain below the retention in force.
func (v *Verdict) Overridden(retain string, inForce time.Duration) Finding {
	f := v.Finding()
	f.Reason = fmt.Sprintf("%s; due only by --retain %s, below the retention of %.6g days", v.origin(), retain, inForce.Hours()/24)
	return f
}

func (v *Verdict) origin() string {
	f := v.File
	switch {
	case v.State == classify.Live && !f.Needed():
		return "the current version needs it, under another path such as a mount's"
	case v.State == classify.Live:
		return "the current version needs it"
	case v.State == classify.Missing:
		return "the current version needs it, and storage lacks it"
	case v.State == classify.Folder:
		return "an empty folder"
	case v.State == classify.Log && v.dated():
		return "an expired log file"
	case v.State == classify.Log:
		return "part of the Delta log, which only log clean-up deletes"
	case v.State == classify.Gone:
		return "no longer in storage"
	case v.State == classify.Outside:
		return "not stored in this table"
	case v.Undated == classify.KeptByPolicy:
		return "no commit names it; kept because the policy keeps orphans"
	case v.State == classify.Orphan && f.Detached:
		return "the checksum or index of a file that is gone"
	case v.State == classify.Orphan:
		return "no commit names it"
	case v.State == classify.Foreign && v.Undated == classify.KeptByBlocker:
		return "the table has no readable log, so it is never deleted"
	case v.Undated == classify.KeptAsOlder:
		return "older than the table, so only `vacuum --older-files` deletes it"
	case v.State == classify.Foreign && classify.IsIcebergMetadata(f.Path):
		return "Iceberg's metadata, such as UniForm writes, so it is never deleted"
	case v.State == classify.Foreign:
		return "not known to be the table's, so it is never deleted"
	case v.Undated == classify.KeptByBlocker:
		return f.removal() + "; kept while the log cannot be read"
	case v.Undated != "":
		return f.removal() + "; its name is hidden or reserved, so it is never deleted"
	}
	return f.removal()
}

// removal says when the file was removed and, where that is known, by what.
func (f *File) removal() string {
	if f.RemovedAt.IsZero() {
		return "change data written " + classify.Moment(f.WrittenAt)
	}
	text := "removed " + classify.Moment(f.RemovedAt)
	if f.Operation != "" {
		text += " by " + f.Operation
	}
	if f.RemovedIn > 0 {
		text += fmt.Sprintf(" in version %d", f.RemovedIn)
	}
	return text
}

func (v *Verdict) outlook() string {
	switch {
	case !v.MayGo():
		return Explain(v.Keep)
	case v.File.Failure != "":
		return "its last delete failed: " + v.File.Failure
	case v.StandIn != "":
		return "retention has passed, going by its commit's time alone, since " + v.StandIn
	}
	return "retention has passed"
}

// Explain says what keeps a file.
func Explain(keep classify.Keep) string {
	until := classify.Moment(keep.Until)
	switch by := keep.By; {
	case by == classify.KeptByHold:
		return "kept because the table is " + keep.Who
	case by == classify.KeptByBlocker:
		return "kept because the table is blocked: " + keep.Who
	case by == classify.KeptByPolicy:
		return "kept because " + keep.Who
	case by == classify.KeptByLimit && keep.Until.IsZero():
		return "kept because it is larger than the policy's maxDeleteBytesPerDay"
	case by == classify.KeptByLimit:
		return "kept until " + until + " because the policy's daily limit is used up"
	case keep.Who != "":
		return "kept because " + keep.Who + " needs it"
	case by == classify.KeptByUnknownPast:
		return "kept until " + until + " because the log is too short to show when it was last needed"
	case by == classify.KeptByGrace:
		return "kept by the orphan grace until " + until
	}
	return "kept by the retention until " + until
}
