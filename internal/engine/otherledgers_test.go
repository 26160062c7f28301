package engine_test

import (
	"context"
	"errors"
	"testing"

	"github.com/deltaledger/deltaledger/internal/settings"
	"github.com/deltaledger/deltaledger/internal/testkit/rig"
	"github.com/deltaledger/deltaledger/internal/vacuum"
)

// mistype makes the scene's engine one that goes by another ledger of the same account.
func (s *scene) mistype(text settings.Text) {
	right := s.LedgerName
	s.LedgerName = "Typo"
	s.restart(text)
	s.engine.TableNames = func(context.Context) ([]string, error) { return []string{right + "Policy"}, nil }
}

func TestAMistypedLedgerIsRefusedForWhatOnlyTheRightOneKnows(t *testing.T) {
	for name, protect := range map[string]func(*scene){
		"a longer retention": func(s *scene) {
			s.restart(settings.Text{MinRetention: "90d"})
			s.pass(0.1)
		},
		"a clone": func(s *scene) {
			clone := s.NewTable("clone")
			clone.Commit("CLONE", rig.Add(inMemoryLake+"t/shared.parquet", nil))
			s.deliver()
			protections["a hold"](s, clone)
			clone.Replace()
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := sceneInMemory(t, settings.Text{})
			s.twoDead()
			protect(s)
			s.Skip(8 * day)
			s.mistype(settings.Text{})
			_, err := s.vacuum(vacuum.Options{Delete: true})
			s.wantStored("dead.parquet", "shared.parquet")
			if _, refused := errors.AsType[*vacuum.Refusal](err); !refused {
				t.Fatalf("the vacuum gave %v, want a refusal", err)
			}
			s.wantText(err.Error(), name)
		})
	}
}
