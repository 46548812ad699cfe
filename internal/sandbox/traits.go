package sandbox

// Enforcement says how firmly a limit holds.
type Enforcement string

// The kinds of enforcement, firmest first.
const (
	// Hard limits are the kernel's, on the space as a whole.
	Hard Enforcement = "hard"
	// Monitored limits are watched: a space can overshoot before it is stopped.
	Monitored Enforcement = "monitored"
	// Unenforced limits do not hold.
	Unenforced Enforcement = "unenforced"
)

// A Guarantee is how one limit is enforced.
type Guarantee struct {
	Enforcement Enforcement `json:"enforcement"`
	// Means names the mechanism, such as "cgroup v2".
	Means string `json:"means,omitempty"`
	// Fix tells the user how to get a hard limit, where it is not one.
	Fix string `json:"fix,omitempty"`
}

// Traits is a backend's one declaration of what it enforces. The doctor and
// the conformance suite both read it.
type Traits struct {
	Backend      string `json:"backend"`
	DefaultImage string `json:"defaultImage"`
	// Isolation describes the boundary in one line.
	Isolation string    `json:"isolation"`
	Memory    Guarantee `json:"memory"`
	CPU       Guarantee `json:"cpu"`
	Processes Guarantee `json:"processes"`
	Disk      Guarantee `json:"disk"`
	// OwnKernel says that each sandbox runs on a kernel of its own, as under
	// gVisor. The memory limit binds that kernel, so passing it ends the sandbox.
	OwnKernel bool `json:"ownKernel,omitempty"`
	// Ephemeral says that a space's files end with its sandbox, even kept ones,
	// so it can be neither paused nor restarted for a change.
	Ephemeral bool `json:"ephemeral,omitempty"`
	// WhyEphemeral then says so in the backend's terms, with what the operator can do.
	WhyEphemeral string `json:"-"`
	// RootStopLoss, unless empty, tells users what a sandbox with Spec.Root loses when it stops.
	RootStopLoss string `json:"-"`
	// Detachable says that a kept sandbox can go on running without the process that started it.
	Detachable bool `json:"-"`
	// Cluster names the cluster that the sandboxes run in, and is empty if they run on one machine. Every
	// replica reaches them there, an eviction may end one, and a closed connection does not mean that it has ended.
	Cluster string `json:"-"`
	// NoSnapshots says that Sandbox.Snapshot is NOT_SUPPORTED.
	NoSnapshots bool `json:"noSnapshots,omitempty"`
	// RootUser says whether Spec.Sudo and Spec.Root can be had.
	RootUser bool `json:"rootUser"`
	// WhyNoSudo says why they cannot, and what to do.
	WhyNoSudo string `json:"whyNoSudo,omitempty"`
	// Tenants says that sandboxes with the same Spec.Tenant share something, such as a warm parent or an emptied disk.
	Tenants bool `json:"-"`
	// VolatileLayers says that a sandbox on a snapshot ends sooner if it is Temporary.
	VolatileLayers bool `json:"-"`
	// WarmStarts says that Python programs may be forked from an interpreter that has started.
	WarmStarts bool `json:"warmStarts"`
	// WhyCold says why they are not, or why the last such interpreter could not start.
	WhyCold string `json:"whyCold,omitempty"`
	// Toolchains maps the name of each toolchain that the host image offers to its path.
	Toolchains map[string]string `json:"toolchains,omitempty"`
}

// WeakLimits reports whether a hostile space could exhaust the machine's memory or
// processes. CPU is left out: the scheduler shares it even without a limit.
// Monitored processes will do, since a hard memory limit bounds them meanwhile.
func (t Traits) WeakLimits() bool { return t.Memory.Enforcement != Hard || t.Unlimited() }

// Unlimited reports whether even an accident could.
func (t Traits) Unlimited() bool {
	return t.Memory.Enforcement == Unenforced || t.Processes.Enforcement == Unenforced
}
