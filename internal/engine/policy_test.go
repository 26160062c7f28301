package engine_test

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"strings"
	"testing"

	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
)

func TestAPolicyOfFiveThousandRulesIsStoredWhole(t *testing.T) {
	r, _ := rig.OnAzurite(t)
	var file bytes.Buffer
	file.WriteString("rules:\n")
	for i := range 5000 {
		fmt.Fprintf(&file, `  - tables: lake/unity/tables/%s # %s
    owner: team-%d@example.com
    minRetention: 90d
    orphanGrace: 14d
    mode: dry-run
    orphans: keep
    maxDeleteFilesPerDay: 100000
    maxDeleteBytesPerDay: 500GB
`, rand.Text(), rand.Text(), i)
	}
	text, err := settings.ReadPolicy(&file)
	r.Must(err)
	_, _, err = r.Engine(settings.Text{}, nil).ApplyPolicy(t.Context(), text, "test", false)
	r.Must(err)

	noise := []byte("rules: [] # ")
	for len(noise) < 3<<19 {
		noise = append(noise, rand.Text()...)
	}
	if _, _, err = r.Engine(settings.Text{}, nil).ApplyPolicy(t.Context(), noise, "test", false); err == nil || !strings.Contains(err.Error(), "too large") {
		t.Errorf("a policy that does not compress gives %v", err)
	}
	orders, err := r.Engine(settings.Text{}, nil).Ledger.Orders(t.Context())
	if r.Must(err); len(orders.Policy) != 5000 || !bytes.Equal(orders.PolicyOrder.Policy, text) {
		t.Errorf("%d rules were read back; %s", len(orders.Policy), orders.Lost())
	}
}
