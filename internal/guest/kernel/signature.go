//go:build linux

package kernel

import (
	"encoding/binary"
	"encoding/hex"
	"math"
	"math/bits"
	"slices"
)

// HMAC (RFC 2104) and SHA-256 (FIPS 180-4) are written out here, since the guest links no package of crypto:
// every sandbox would pay for its size and its initialization, and few run a kernelspec.

const blockSize = 64

// sign returns a Jupyter message's signature, which is empty with no key. The key fits in one block.
func sign(key []byte, parts ...[]byte) []byte {
	if len(key) == 0 {
		return nil
	}
	pad := func(mask byte) []byte {
		block := make([]byte, blockSize)
		copy(block, key)
		for i := range block {
			block[i] ^= mask
		}
		return block
	}
	inner := sum256(append(pad(0x36), slices.Concat(parts...)...))
	return hex.AppendEncode(nil, sum256(append(pad(0x5c), inner...)))
}

// rootsOfPrimes fills words with the first 32 bits of the fractions of the first primes' roots.
func rootsOfPrimes(words []uint32, root func(float64) float64) {
	var primes []int
	for n := 2; len(primes) < len(words); n++ {
		if !slices.ContainsFunc(primes, func(prime int) bool { return n%prime == 0 }) {
			words[len(primes)] = uint32(uint64(root(float64(n)) * (1 << 32)))
			primes = append(primes, n)
		}
	}
}

// sum256 appends its padding to data.
func sum256(data []byte) (sum []byte) {
	var state [8]uint32
	var constants, schedule [64]uint32
	rootsOfPrimes(state[:], math.Sqrt)
	rootsOfPrimes(constants[:], math.Cbrt)
	length := uint64(len(data)) * 8
	data = append(data, 0x80)
	for len(data)%blockSize != blockSize-8 {
		data = append(data, 0)
	}
	right := func(word uint32, by int) uint32 { return bits.RotateLeft32(word, -by) }
	for block := range slices.Chunk(binary.BigEndian.AppendUint64(data, length), blockSize) {
		v := state
		for i := range schedule {
			if i < 16 {
				schedule[i] = binary.BigEndian.Uint32(block[4*i:])
			} else {
				x, y := schedule[i-15], schedule[i-2]
				schedule[i] = schedule[i-16] + schedule[i-7] +
					(right(x, 7) ^ right(x, 18) ^ x>>3) + (right(y, 17) ^ right(y, 19) ^ y>>10)
			}
			a, e := v[0], v[4]
			t1 := v[7] + (right(e, 6) ^ right(e, 11) ^ right(e, 25)) + (e&v[5] ^ ^e&v[6]) + constants[i] + schedule[i]
			t2 := (right(a, 2) ^ right(a, 13) ^ right(a, 22)) + (a&v[1] ^ a&v[2] ^ v[1]&v[2])
			v = [8]uint32{t1 + t2, a, v[1], v[2], v[3] + t1, e, v[5], v[6]}
		}
		for i := range state {
			state[i] += v[i]
		}
	}
	for _, word := range state {
		sum = binary.BigEndian.AppendUint32(sum, word)
	}
	return sum
}
