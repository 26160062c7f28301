package simulation

import (
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

// months is the theme in which writers keep to their habits, and no dead file may stay.
const months = "months"

// habit is something that is done every so many days, or with 0 only on the first.
type habit struct {
	every int
	steps []step
}

var habits = map[string]habit{
	"overwrite":                 {1, []step{do("overwrite", "a", 0)}},
	"overwrite now and then":    {4, []step{do("overwrite", "a", 0)}},
	"delete by vector":          {3, []step{do("append", "a", 0), do("delete by vector", "a", 0)}},
	"replace":                   {1, []step{do("replace", "a", 0)}},
	"change schema":             {5, []step{do("change schema", "a", 0)}},
	"date a delete ahead":       {50, []step{do("append", "a", 0), do("delete dated ahead", "a", 0)}},
	"retain 90 days":            {0, []step{do("retention", "a", 4)}},
	"keep the log for 30 days":  {5, []step{do("expire log", "a", 30)}},
	"keep the log for 2 days":   {1, []step{do("expire log", "a", 2)}},
	"kill a task each month":    {31, []step{do("killed task", "a", 0), do("append", "a", 0)}},
	"kill a task often":         {3, []step{do("killed task", "a", 0), do("append", "a", 0)}},
	"allow redirects":           {0, []step{do("redirect", "a", 0)}},
	"run a stream now and then": {12, []step{do("batch", "a", 0)}},
	"abandon a stream":          {0, []step{do("batch", "a", 1)}},
	"rebuild":                   {6, []step{do("rebuild", "a", 0)}},
	"move a reader's pin":       {4, []step{do("pin", "a", 3)}},
	"clone in the same log":     {1, []step{do("replace by clone", "b", 0)}},
	"clone in a new log":        {1, []step{do("replace by clone", "b", 1)}},
	"pin a mounted clone":       {9, []step{do("clone", "b", 12), do("replace by clone", "b", 13), do("pin", "b", 3)}},
	"overwrite another table":   {2, []step{do("overwrite", "c d", 0)}},
	"leave an unreadable log":   {45, []step{do("replace by clone", "b", 1), do("catch up", "", 0), do("drop", "b", 1), do("catch up", "", 0), do("forget", "b", 0), do("unreadable", "b", 0)}},
}

// routine is a lake's life over months.
type routine struct {
	Habits []string
	Days   int
	// InstalledOn is the day on which the product is installed.
	InstalledOn int
}

var anyRoutine = rapid.Custom(func(t *rapid.T) routine {
	return routine{
		Habits: append(rapid.SliceOfNDistinct(uniform(slices.Sorted(maps.Keys(habits))), 2, 5, rapid.ID).Draw(t, "habits"), "overwrite"),
		Days:   uniform([]int{40, 40, 40, 110}).Draw(t, "days"), InstalledOn: uniform([]int{0, 0, 12}).Draw(t, "installed on"),
	}
})

// history also returns the conditions of a lake that is relisted, and whose jobs are not cut short.
func (r routine) history(c conditions) (conditions, []step) {
	c.Relist, c.Discover, c.Before = 2*rig.Day, true, 0
	c.Slice, c.Limits.GatheredBytes = time.Minute, 0
	steps := []step{do("append", "a", 0)}
	for day := range r.Days {
		if day == r.InstalledOn && day > 0 {
			c.Before = len(steps)
		}
		for _, name := range r.Habits {
			h := habits[name]
			isToday := day == 0 || h.every > 0 && day%h.every == 0
			for _, s := range h.steps {
				if isToday && (day >= r.InstalledOn || slices.Contains(writes, s.Kind)) {
					steps = append(steps, s)
				}
			}
		}
		if day%10 == 9 {
			steps = append(steps, do("checkpoint", "a", 0))
		}
		steps = append(steps, do("night", "", 0))
	}
	return c, steps
}

// With each of these habits, dead files once stayed for good.
func TestEveryDeadFileGoes(t *testing.T) {
	for name, r := range map[string]routine{
		"a table is replaced every night":         {Habits: []string{"replace", "move a reader's pin"}, Days: 45},
		"a clone is made anew every night":        {Habits: []string{"overwrite", "clone in a new log"}, Days: 30},
		"a clone is replaced every night":         {Habits: []string{"overwrite", "clone in the same log"}, Days: 30},
		"tasks die under a long retention":        {Habits: []string{"retain 90 days", "overwrite now and then", "keep the log for 30 days", "kill a task each month"}, Days: 100},
		"tasks die and the log is short":          {Habits: []string{"overwrite", "keep the log for 2 days", "kill a task often", "rebuild"}, Days: 30},
		"the table's birth is cleaned up":         {Habits: []string{"overwrite", "change schema", "keep the log for 2 days"}, Days: 40, InstalledOn: 14},
		"a stream is abandoned":                   {Habits: []string{"overwrite now and then", "abandon a stream"}, Days: 40},
		"a removal is dated years ahead":          {Habits: []string{"date a delete ahead", "overwrite", "allow redirects"}, Days: 30},
		"a pinned clone on a mount is made anew":  {Habits: []string{"overwrite another table", "pin a mounted clone", "overwrite now and then"}, Days: 30},
		"an unreadable log takes a clone's place": {Habits: []string{"overwrite", "leave an unreadable log"}, Days: 30},
	} {
		t.Run(name, func(t *testing.T) {
			c, history := r.history(conditions{Instances: 1, FloorDays: 7})
			synctest.Test(t, func(t *testing.T) {
				if w := playHistory(t, c, history); !w.seen["a file that went in time"] {
					t.Error("no file went while the writers were at work")
				}
			})
		})
	}
}
