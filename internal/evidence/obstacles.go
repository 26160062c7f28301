package evidence

import (
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/schema"
	"github.com/deltaledger/deltaledger/internal/verdict"
)

// Obstacle is a check that could not be proved. Without a code it only calls for a job, and blocks nothing for long.
type Obstacle struct {
	verdict.Check
	// Transient means that storage failed, and may not the next time.
	Transient bool
}

func (o *Obstacle) Error() string { return o.Reason }

func unavailable(reason string) *Obstacle {
	return &Obstacle{Check: verdict.Check{Blocker: schema.Blocker{Reason: reason}}}
}

func transient(format string, table address.Table, err error) *Obstacle {
	return &Obstacle{Check: unavailable(fmt.Sprintf(format, table, err)).Check, Transient: true}
}

func contradicted(blocker schema.Blocker) *Obstacle {
	return &Obstacle{Check: verdict.Check{Proof: verdict.Contradicted, Blocker: blocker}}
}

func blockedByOthers(code schema.BlockerCode, reason string) *Obstacle {
	return contradicted(schema.Blocker{Code: code, Reason: reason, Source: schema.FromOthers})
}

func (e *Logs) thenSync(reason string) string {
	return fmt.Sprintf("%s, then run `deltaledger sync %s`", reason, schema.ShellQuote(e.Root.Table.String()))
}

// checkWriterAbove looks for Hudi or a Spark file sink whose partition this table's folder is.
func (e *Logs) checkWriterAbove(ctx context.Context) error {
	for folder := e.Root.Table.Path; strings.Contains(path.Base(folder), "="); {
		folder, _ = address.Parent(folder)
		for _, marker := range [...]string{classify.HudiFolder, classify.SparkSinkFolder} {
			metadata := e.Root.At(path.Join(folder, marker))
			if empty, err := metadata.IsEmpty(ctx); err != nil {
				return transient("%s cannot be listed: %v", metadata.Table, err)
			} else if !empty {
				return blockedByOthers(schema.OtherWriter, e.thenSync(fmt.Sprintf("this folder is a partition of %s, whose writer (%s) has files here "+
					"that would look like orphans; move this table out of it", e.Root.Table.At(folder), marker)))
			}
		}
	}
	return nil
}
