package wire

import (
	"slices"
	"testing"
)

func TestOnlyWholeCertificatesAreTakenFromABundle(t *testing.T) {
	const (
		begin, end = "-----BEGIN CERTIFICATE-----", "-----END CERTIFICATE-----"
		first      = begin + "\nAAAA\n" + end
		second     = begin + "\r\nBBBB\r\n" + end
		key        = "-----BEGIN PRIVATE KEY-----\nCCCC\n-----END PRIVATE KEY-----\n"
	)
	for text, want := range map[string][]string{
		"# a comment\n" + first + "\n" + key + second: {first, second},
		first + second:                      {first, second},
		begin + "\n" + key + end:            nil,
		begin + "\nAA" + first + begin:      {first},
		end + "\nAAAA\n" + begin + "\nAAAA": nil,
	} {
		if got := PEMCertificates(text); !slices.Equal(got, want) {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}
