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
	err = refuse(sp.policy().Terminal())
	sp.auditRequest(protocol.AuditEntry{Action: "desktop"}, err)
	return sp.record.Load().Limits, sp.explain(err)
}
