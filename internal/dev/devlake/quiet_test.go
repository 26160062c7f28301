package devlake

import (
	"log/slog"
	"strings"
	"testing"
)

func TestQuietDropsOnlyRepeatsOfItsMessage(t *testing.T) {
	var out strings.Builder
	log := slog.New(Quiet(slog.NewTextHandler(&out, nil), "sweep"))
	for _, tables := range []int{0, 0, 0, 1, 1} {
		log.Info("sweep", "tables", tables)
		log.Info("posted", "events", 1)
	}
	if text := out.String(); strings.Count(text, "sweep") != 2 || strings.Count(text, "posted") != 5 {
		t.Errorf("the log is\n%s", text)
	}
}
