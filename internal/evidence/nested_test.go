package evidence

import (
	"testing"
	"time"
)

func TestAnAnswerAboutAFolderServesForMinutesOnly(t *testing.T) {
	asked, now := new(AskedFolders), time.Now()
	asked.current(now)["p=1/"] = true
	if !asked.current(now.Add(time.Minute))["p=1/"] {
		t.Error("the answer was forgotten after a minute")
	}
	if known := asked.current(now.Add(5 * time.Minute)); len(known) > 0 {
		t.Errorf("%v is still known after five minutes", known)
	}
}
