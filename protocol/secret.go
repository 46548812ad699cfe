package protocol

import (
	"cmp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

// The limits on stored secrets.
const (
	MaxSecretBytes   = 16 << 10
	MaxSecretsPerKey = 256

	maxSecretNameBytes   = 64
	maxSecretHosts       = 64
	maxSecretHeaderBytes = 1024
)

const alphanumerics = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

// SecretOptions describe a secret to store.
type SecretOptions struct {
	// Value is never returned.
	Value string `json:"value" doc:"Up to 16 KiB that a header can hold. It is never returned."`
	// Hosts are written as in allowedDomains.
	Hosts []string `json:"hosts" maxItems:"64" doc:"Where the value may be sent, written as in allowedDomains."`
	// Header, such as "Authorization: Bearer {}", is set on every request to Hosts, with the value in place of {}.
	Header string `json:"header,omitempty" doc:"A header to set on every request to the hosts, with {} for the value, such as Authorization: Bearer {}."`
}

// A Secret is a value that code in a space can send to some hosts, and cannot read.
type Secret struct {
	Name      string    `json:"name"`
	Hosts     []string  `json:"hosts"`
	Header    string    `json:"header,omitempty"`
	CreatedAt time.Time `json:"createdAt"`
	UpdatedAt time.Time `json:"updatedAt"`
}

// CheckSecretName returns an *Error, about field, unless a stored secret can have this name.
func CheckSecretName(field, name string) error {
	if name == "" || len(name) > maxSecretNameBytes || strings.Trim(name, alphanumerics+"._-") != "" ||
		name[0] == '.' || name[0] == '-' {
		// The name is not quoted, since NAME=VALUE is a likely mistake.
		return Invalid(field, "a secret's name must have 1 to %d ASCII letters, digits, dots, dashes or underscores, "+
			"and not start with a dot or a dash", maxSecretNameBytes)
	}
	return nil
}

// Validate checks the options, but for the form of each host, which a server checks.
// Its error is an *Error that names the first field at fault, and quotes neither the value nor the header.
func (o SecretOptions) Validate() error {
	var hosts *Error
	if len(o.Hosts) == 0 || len(o.Hosts) > maxSecretHosts {
		hosts = Invalid("hosts", "must name 1 to %d hosts that the secret may be sent to, such as api.github.com",
			maxSecretHosts)
	}
	return cmp.Or(checkSecretValue(o.Value), hosts, checkSecretHeader(o.Header)).orNil()
}

func checkSecretValue(value string) *Error {
	if value == "" {
		return Invalid("value", "is empty")
	}
	if err := checkHeaderText("value", value, MaxSecretBytes); err != nil {
		return err
	}
	if strings.Trim(value, " \t") != value {
		return Invalid("value", "starts or ends with white space, which a header would lose; remove it")
	}
	return nil
}

func checkHeaderText(field, text string, limit int) *Error {
	switch {
	case len(text) > limit:
		return Invalid(field, "is over the limit of %d KiB", limit>>10)
	case strings.ContainsAny(text, "\r\n"):
		return Invalid(field, "holds a line break, which a header cannot")
	case strings.ContainsFunc(text, func(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f }):
		return Invalid(field, "holds a control character, which a header cannot")
	case !utf8.ValidString(text):
		return Invalid(field, "is not UTF-8 text")
	}
	return nil
}

// connectionHeaders route a request, frame it, or end at the next hop.
var connectionHeaders = []string{
	"host", "content-length", "transfer-encoding", "trailer", "te", "expect", "connection", "keep-alive", "upgrade",
	"http2-settings", "proxy-connection", "proxy-authorization", "proxy-authenticate",
}

func checkSecretHeader(header string) *Error {
	if header == "" {
		return nil
	}
	if err := checkHeaderText("header", header, maxSecretHeaderBytes); err != nil {
		return err
	}
	name, text, _ := strings.Cut(header, ":")
	if name == "" || strings.Trim(name, alphanumerics+"!#$%&'*+-.^_`|~") != "" || strings.Count(text, "{}") != 1 {
		return Invalid("header",
			`must be a name, a colon and text with one {} for the value, such as "Authorization: Bearer {}"`)
	}
	if slices.Contains(connectionHeaders, strings.ToLower(name)) {
		return Invalid("header", "cannot set %s, which belongs to the connection; choose another header", name)
	}
	return nil
}
