package main

import "testing"

func TestAProbeNeedsOnlyTheLake(t *testing.T) {
	s := newShell(t).with("AzureWebJobsStorage=")
	s.says(0, "doctor --probe "+s.Container.Container+"/tmp", "ok       awkward names", "skipped  undelete: soft delete is off", "skipped  events: no ledger")
	if names := s.Names(""); len(names) > 0 {
		t.Errorf("it left %q", names)
	}
	s.says(exitUsage, "doctor --probe=", "such as lake/tmp")
	s.says(exitFailed, "doctor --probe nowhere/tmp", "no such container")
}
