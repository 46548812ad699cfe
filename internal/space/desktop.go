package space

import (
	"context"

	"github.com/agent-spaces/spaces/protocol"
)

// AdmitDesktop judges and audits a request for a space's desktop. It goes by
// the rule for a terminal, since its editor has one.
func (s *Service) AdmitDesktop(ctx context.Context, caller Caller, id string) (protocol.Limits, error) {
	sp, err := s.usable(ctx, caller, id)
	if err != nil {
		return protocol.Limits{}, err
	}
	decision := sp.policy().Terminal()
	decision.Reason = "this space cannot have a desktop, whose editor has a terminal: " + decision.Reason
	if decision.Rule != "policy" { // that one is missing, and the advice is to restore it
		decision.Suggestion = "ask for it in a space that runs commands and has no rules for them"
	}
	err = refuse(decision)
	sp.auditRequest(protocol.AuditEntry{Action: "desktop"}, err)
	return sp.record.Load().Limits, sp.explain(err)
}
