package past

import (
	"regexp"
	"strings"

	"github.com/deltaledger/deltaledger/delta"
)

const (
	deleteOperation  = "DELETE"
	restoreOperation = "RESTORE"
	cloneOperation   = "CLONE"
)

// movesRowsOnly reports whether an operation of that name is known to delete no row.
func movesRowsOnly(operation string) bool {
	return operation == "OPTIMIZE" || operation == "REORG" || operation == "UPDATE"
}

func deletesRows(commit *delta.Commit, remove delta.Action) bool {
	if commit.Operation == restoreOperation {
		return len(commit.Adds) == 0 // otherwise it only swaps files for their older selves
	}
	return remove.DataChange && !commit.OnlyUpserts && !movesRowsOnly(commit.Operation)
}

// statement is what a commit ran. Two deletes with the same statement are taken to delete the same rows.
// It is zero where that would not hold, as for a MERGE, whose rows depend on another table.
type statement struct{ operation, predicate string }

// lostDelete stands for a delete whose commit is gone.
var lostDelete = statement{operation: deleteOperation}

// sparkID matches a name and the number that Spark gives it anew in each query, as in email#123.
var sparkID = regexp.MustCompile(`(\w*)#\d+L?`)

// statementOf drops those numbers from the names of columns. Any other may be a subquery's.
func statementOf(commit *delta.Commit, isColumn map[string]bool) statement {
	predicate := sparkID.ReplaceAllStringFunc(commit.Predicate, func(match string) string {
		if name, _, _ := strings.Cut(match, "#"); isColumn[strings.ToLower(name)] {
			return name
		}
		return match
	})
	cutShort := strings.Contains(predicate, " more fields")
	if commit.Operation == "MERGE" || cutShort || sparkID.MatchString(predicate) {
		return statement{}
	}
	return statement{commit.Operation, predicate}
}
