package kube

import (
	"testing"

	"github.com/agent-spaces/spaces/protocol"
)

func TestAnOrdinaryKeyGetsOnlyTheDefaultAndTheAllowedImages(t *testing.T) {
	catalog := images{allowed: []string{"node:22", "registry.example.com/team/*", "golang:*"}}.Provided("python:3.13")
	for name, want := range map[string]bool{
		"python:3.13": true, "docker.io/library/python:3.13": true,
		"node:22": true, "golang": true, "golang:1.26": true,
		"registry.example.com/team/app:1": true, "agent-spaces/desktop": true,
		"python": false, "node:20": false, "registry.example.com/team-b/app": false,
		"registry.example.com/team/../b/app": false,
		"golang:5000/private":                false, "agent-spaces/server": false, "sha256:0123456789ab": false,
		"python:3.13@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef": false,
	} {
		_, err := catalog.Resolve(t.Context(), name)
		if want && err != nil || !want && protocol.CodeOf(err) != protocol.CodeImageNotFound {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
