package schema

import (
	"slices"

	"github.com/deltaledger/deltaledger/internal/address"
)

// Registration is what the registry says of one table.
type Registration struct {
	Table    address.Table `stored:"Table"`
	Presence Presence      `stored:"Standing"`
	// Unread means that nobody has read its log for references, so it may be any table's clone.
	Unread     bool        `stored:"Unread"`
	References []Reference `stored:"References"`
}

// Presence is whether a known table has a log. It is empty for a table that is not known.
type Presence string

// The values of [Presence].
const (
	Found     Presence = "found"     // by the search; it is only read
	Announced Presence = "announced" // its first job has yet to run
	Active    Presence = "active"
	Dropped   Presence = "dropped"
)

// Reference says that a table's log names files under Target. A target without
// an account is a mount or a local path, whose real place is unknown.
type Reference struct {
	Target address.Table
	// Ended means that no retained version, pin or hold of the table needs those files any more.
	Ended bool `json:",omitzero"`
}

// maxReferences keeps a table's references inside one property.
const maxReferences = 64

// Refer adds references to those targets. One that has ended starts again only if renew is set.
func (r *Registration) Refer(targets []address.Table, renew bool) {
	r.References = slices.Clone(r.References)
	for _, target := range targets {
		// A mount is matched to a table by its folder's name, so a parent folder cannot stand for its children.
		covers := func(known Reference) bool {
			return known.Target == target || known.Target.Account != "" && known.Target.Contains(target)
		}
		if i := slices.IndexFunc(r.References, covers); i < 0 {
			r.References = append(r.References, Reference{Target: target})
		} else if renew {
			r.References[i].Ended = false
		}
	}
	if len(r.References) > maxReferences {
		for i, reference := range r.References {
			r.References[i] = Reference{Target: reference.Target.At("")}
		}
		slices.SortFunc(r.References, func(a, b Reference) int { return address.Compare(a.Target, b.Target) })
		r.References = slices.Compact(r.References)
	}
}

// ReferOnly ends every reference that has nothing to do with those targets.
func (r *Registration) ReferOnly(targets []address.Table) {
	r.Refer(targets, false)
	for i, reference := range r.References {
		r.References[i].Ended = !slices.ContainsFunc(targets, func(target address.Table) bool {
			return target.Contains(reference.Target) || reference.Target.Contains(target)
		})
	}
}

// Equal reports whether both say the same.
func (r Registration) Equal(o Registration) bool {
	return r.Presence == o.Presence && r.Unread == o.Unread && slices.Equal(r.References, o.References)
}

// Adopted reports whether the table has had a job, so that its files are counted.
func (r Registration) Adopted() bool { return r.Presence == Active || r.Presence == Dropped }

// MarkUnread notes that the table's references may not be stored.
func (r *Registration) MarkUnread() {
	if r.Unread = true; !r.Followed() {
		r.Presence = Announced
	}
}

// Followed reports whether the table has had a job, or is to have one.
func (r Registration) Followed() bool { return r.Adopted() || r.Presence == Announced }

// Targets returns those of all its references.
func (r Registration) Targets() (targets []address.Table) {
	for _, reference := range r.References {
		targets = append(targets, reference.Target)
	}
	return targets
}

// Direct returns the entry without its references through mounts.
func (r Registration) Direct() Registration {
	r.References = slices.DeleteFunc(slices.Clone(r.References), func(reference Reference) bool { return reference.Target.Account == "" })
	return r
}
