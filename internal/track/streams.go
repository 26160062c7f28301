package track

import (
	"context"

	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
	"github.com/deltaledger/deltaledger/internal/classify"
	"github.com/deltaledger/deltaledger/internal/evidence"
	"github.com/deltaledger/deltaledger/internal/schema"
)

// meetStreams stores the stream checkpoints that show up in the listing, whichever tables they read.
// One that is out of reach is left to the search.
func (s *fullScan) meetStreams(ctx context.Context, blobs []blobstore.Blob) error {
	places, err := evidence.ListedStreams(ctx, s.Root, blobs)
	if err != nil {
		s.gathered.Seen.StreamUnread = true
	}
	return s.Ledger.SaveFoundStreams(ctx, places)
}

// noteStream keeps the earliest warning about a file that a stream needs.
func (c *comparison) noteStream(f *classify.File, t *schema.Totals) {
	if f.Need.By == classify.KeptByStream && c.share.evidence != nil {
		c.progress.StreamBehind = c.share.evidence.EarlierWarning(c.progress.StreamBehind, f.Need, t.Periods().DueAt(t.Layout.Judge(f).Wait))
	}
}
