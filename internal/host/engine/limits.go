package engine

import (
	"strings"

	"github.com/agent-spaces/spaces/internal/sandbox"
)

// DescribeWeakLimits says in one line which limits are weak, and how to fix that.
func DescribeWeakLimits(traits sandbox.Traits) string {
	var names, fixes []string
	for _, limit := range Limits(traits) {
		if limit.protectsHost && limit.Enforcement != sandbox.Hard {
			names = append(names, limit.Name)
			if limit.Fix != "" && (len(fixes) == 0 || fixes[0] != limit.Fix) {
				fixes = append(fixes, limit.Fix)
			}
		}
	}
	weak := strings.Join(names, " and ")
	problem := "only the guest watches a space's " + weak + ", so a hostile one could exhaust this machine"
	if traits.Unlimited() {
		problem = weak + " cannot be limited for a space as a whole, so one space could exhaust this machine"
	}
	return strings.Join(append([]string{problem}, fixes...), "; ")
}

// A Limit says how a backend enforces one of a space's limits.
type Limit struct {
	sandbox.Guarantee
	Name string
	// protectsHost is set for the limits that Traits.WeakLimits looks at.
	protectsHost bool
}

// Limits lists a backend's limits in the order in which they are shown.
func Limits(traits sandbox.Traits) []Limit {
	return []Limit{
		{traits.Memory, "memory", true},
		{traits.CPU, "cpu", false},
		{traits.Processes, "processes", true},
		{traits.Disk, "disk", false},
	}
}
