// Package fuzztest lets a fuzz target meet new inputs in an ordinary run of the tests.
package fuzztest

import (
	"flag"
	"math/rand/v2"
	"slices"
	"testing"
)

// Run fuzzes target from the seeds. Without -fuzz it gives target each seed and
// each kept finding, and so many mutants of each, which are the same on every run.
func Run(f *testing.F, mutants int, seeds []string, target func(*testing.T, []byte)) {
	for _, seed := range seeds {
		f.Add([]byte(seed))
	}
	if flag.Lookup("test.fuzz").Value.String() != "" {
		mutants = 0
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		target(t, input)
		random, mutant := rand.New(rand.NewPCG(1, uint64(len(input)))), input //nolint:gosec // it must repeat
		defer func() {
			if t.Failed() {
				t.Logf("the input was %q", mutant)
			}
		}()
		for i := 0; i < mutants && !t.Failed(); i++ {
			mutant = input
			for range 1 + random.IntN(3) {
				mutant = mutate(random, mutant, []byte(seeds[random.IntN(len(seeds))]))
			}
			target(t, mutant)
		}
	})
}

// mutate replaces a short stretch of input with nothing, a byte, or a stretch of other.
func mutate(random *rand.Rand, input, other []byte) []byte {
	stretch := func(data []byte) (from, to int) {
		from = random.IntN(len(data) + 1)
		return from, from + random.IntN(min(len(data)-from, 16)+1)
	}
	from, to := stretch(input)
	var replacement []byte
	switch random.IntN(3) {
	case 0:
		replacement, to = []byte{byte(random.IntN(256))}, min(from+1, len(input))
	case 1:
		start, end := stretch(other)
		replacement = other[start:end]
	}
	return slices.Concat(input[:from], replacement, input[to:])
}
