//go:build linux

package kernel

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"testing"
)

func TestASignatureIsTheStandardLibrarysHMAC(t *testing.T) {
	for size := range 5 * blockSize {
		key, text := make([]byte, 1+size%blockSize), make([]byte, size)
		_, _ = rand.Read(key)
		_, _ = rand.Read(text)
		mac := hmac.New(sha256.New, key)
		mac.Write(text)
		got, want := string(sign(key, text[:size/3], text[size/3:])), hex.EncodeToString(mac.Sum(nil))
		if got != want {
			t.Fatalf("key %x and text %x: got %s, want %s", key, text, got, want)
		}
	}
}
