//go:build linux

package trust

import (
	"encoding/base64"
	"encoding/binary"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/agent-spaces/spaces/internal/wire"
)

// javaVariables hold options of the JVM. Each outranks those before it.
var javaVariables = []string{wire.JavaVariable, "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS"}

const storeOption = "-Djavax.net.ssl.trustStore"

// javaStore returns a keystore with the roots that the JVM would have had, and the variable that is to name it.
// It returns false if options name a store that is encrypted, since that cannot be copied.
func (p plan) javaStore(general file) (variable string, store file, ok bool) {
	variable = javaVariables[0]
	var chosen string
	var described bool
	for _, each := range javaVariables {
		if strings.Contains(p.env[each], storeOption) {
			variable = each
		}
		for _, option := range javaOptions(p.env[each]) {
			if name, ok := strings.CutPrefix(option, storeOption+"="); ok {
				chosen = name
			} else if strings.HasPrefix(option, storeOption) {
				described = true
			}
		}
	}
	// The last of two options counts.
	prefix := p.env[variable] + " "
	if described {
		prefix += storeOption + "Type=JKS " + storeOption + "Password= "
	}
	store = file{kind: "cacerts", prefix: strings.TrimLeft(prefix, " ") + storeOption + "="}
	if own := p.named(chosen); len(own) > 0 {
		certificates := keystoreCertificates(own)
		store.kind, store.sources = "own-cacerts", own
		store.content = func() string { return encodeJKS(append(certificates, decodePEM(p.Authority)...)) }
		return variable, store, len(certificates) > 0
	}
	installed := p.installedKeystore()
	store.sources = slices.Concat(installed, general.sources)
	store.content = func() string {
		if certificates := keystoreCertificates(installed); len(certificates) > 0 {
			return encodeJKS(append(certificates, decodePEM(p.Authority)...))
		}
		return encodeJKS(decodePEM(general.content())) // for a JVM that is elsewhere, or is yet to be installed
	}
	return variable, store, true
}

// decodePEM returns the certificates in text, as DER.
func decodePEM(text string) (certificates []string) {
	for _, certificate := range wire.PEMCertificates(text) {
		if der, err := base64.StdEncoding.DecodeString(strings.Split(certificate, "-----")[2]); err == nil {
			certificates = append(certificates, string(der))
		}
	}
	return certificates
}

// javaOptions splits a variable as the JVM does: at white space, outside quotes of either kind.
func javaOptions(text string) (options []string) {
	var option strings.Builder
	var quote rune
	for _, c := range text + " " {
		switch {
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && strings.ContainsRune(" \t\n", c):
			options = append(options, option.String())
			option.Reset()
		default:
			option.WriteRune(c)
		}
	}
	return options
}

// installedKeystore finds the default stores of JAVA_HOME and of the java on PATH.
func (p plan) installedKeystore() (found sources) {
	homes := []string{p.env["JAVA_HOME"]}
	for dir := range strings.SplitSeq(p.env["PATH"], ":") {
		if len(firstSource(dir+"/java")) > 0 {
			program, _ := filepath.EvalSymlinks(dir + "/java")
			homes = append(homes, path.Dir(path.Dir(program)))
			break
		}
	}
	for _, home := range homes {
		if path.IsAbs(home) {
			found = append(found, firstSource(home+"/lib/security/jssecacerts", home+"/lib/security/cacerts",
				home+"/jre/lib/security/jssecacerts", home+"/jre/lib/security/cacerts")...)
		}
	}
	return found
}

// jksType comes before each certificate in a JKS file: the length of a name, and the name.
const jksType = "\x00\x05X.509"

// keystoreCertificates finds those that are stored in the clear: in a JKS file, or in a PKCS #12 file with no
// password, which is what a JDK has had since version 18.
func keystoreCertificates(from sources) (certificates []string) {
	const (
		// pkcs12Type is the OID x509Certificate. The heads of a tag and of an octet string follow it.
		pkcs12Type = "\x06\x0a\x2a\x86\x48\x86\xf7\x0d\x01\x09\x16\x01"
		// sequence begins a certificate, before two bytes of length.
		sequence = "\x30\x82"
	)
	for _, content := range from.read() {
		marker, gap := pkcs12Type, 8
		if strings.Contains(content, jksType) {
			marker, gap = jksType, 4
		}
		for {
			_, content, _ = strings.Cut(content, marker)
			if len(content) < gap+4 {
				break
			}
			der := content[gap:]
			if size := 4 + int(der[2])<<8 + int(der[3]); der[:2] == sequence && size <= len(der) {
				certificates, content = append(certificates, der[:size]), der[size:]
			}
		}
	}
	return certificates
}

// encodeJKS leaves the closing SHA-1 digest zero. Java checks it only when given a password.
func encodeJKS(certificates []string) string {
	const magic, version, trustedEntry, digestSize = 0xfeedfeed, 2, 2, 20
	big := binary.BigEndian
	store := make([]byte, 0, 256<<10) // which holds the usual roots
	store = big.AppendUint32(big.AppendUint32(big.AppendUint32(store, magic), version), uint32(len(certificates)))
	for i, certificate := range certificates {
		alias := strconv.Itoa(i)
		store = big.AppendUint32(store, trustedEntry)
		store = append(big.AppendUint16(store, uint16(len(alias))), alias...)
		store = big.AppendUint64(store, 0) // its date
		store = append(store, jksType...)
		store = append(big.AppendUint32(store, uint32(len(certificate))), certificate...)
	}
	return string(append(store, make([]byte, digestSize)...))
}
