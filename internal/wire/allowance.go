package wire

// MaxTerminals is a space's share of the machine's pseudoterminals.
const MaxTerminals = 128

// An Allowance is an amount of each resource that Linux counts for each user. A user
// namespace has a count of its own, which also adds to that of the namespace's owner.
type Allowance struct {
	InotifyInstances, InotifyWatches int64
	// QueuedSignals includes timers. QueueBytes is the room in POSIX message queues.
	QueuedSignals, QueueBytes int64
}

// Share is one space's part of a user's allowance: a quarter,
// or up to half where a quarter is too little for real work.
func (a Allowance) Share() Allowance {
	share := func(all, ample int64) int64 { return max(all/4, min(all/2, ample)) }
	return Allowance{
		share(a.InotifyInstances, 32), share(a.InotifyWatches, 1<<16),
		share(a.QueuedSignals, 4096), share(a.QueueBytes, 400<<10),
	}
}

// Most is three quarters: what all spaces may take together from a user whose allowance the host needs too.
func (a Allowance) Most() Allowance {
	return Allowance{
		a.InotifyInstances * 3 / 4, a.InotifyWatches * 3 / 4, a.QueuedSignals * 3 / 4, a.QueueBytes * 3 / 4,
	}
}
