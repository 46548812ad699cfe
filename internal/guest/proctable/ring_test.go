package proctable

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func TestARingGivesTheStreamsTailAndCountsTheRest(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for limit := 1; limit < 40; limit++ {
		kept, whole := ring{limit: limit}, []byte{}
		for range 50 {
			before := len(whole)
			for range random.IntN(30) {
				whole = append(whole, byte(random.Uint32()))
			}
			kept.add(whole[before:])
			from, most := random.IntN(len(whole)+1), 1+random.IntN(50)
			start := max(from, len(whole)-limit)
			data, dropped := kept.read(int64(from), most)
			want := whole[start:min(start+most, len(whole))]
			if !bytes.Equal(data, want) || dropped != int64(start-from) {
				t.Fatalf("limit %d, from %d of %d: got %v after %d dropped, want %v",
					limit, from, len(whole), data, dropped, want)
			}
		}
	}
}
