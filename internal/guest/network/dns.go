package network

import (
	"bytes"
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"strings"
	"time"
)

// The parts of RFC 1035 that a stub resolver needs. A library would cost every
// sandbox its package init.
const (
	headerSize   = 12
	maxQuery     = 1500
	longestLabel = 63
	longestName  = 255

	flagResponse           = 0x80
	maskOpcode             = 0x78
	flagRecursionDesired   = 0x01
	flagRecursionAvailable = 0x80

	codeFormatError   = 1
	codeServerFailure = 2
	codeNoSuchName    = 3

	typeA   = 1
	classIN = 1
)

func (n *Network) serveDNS(socket *net.UDPConn) {
	buf := make([]byte, maxQuery)
	for {
		size, from, err := socket.ReadFromUDPAddrPort(buf)
		if err != nil {
			time.Sleep(retryPause)
			continue
		}
		query := bytes.Clone(buf[:size])
		n.lookups <- struct{}{}
		go func() {
			defer func() { <-n.lookups }()
			if response := answer(query, n.resolve); response != nil {
				_, _ = socket.WriteToUDPAddrPort(response, from)
			}
		}()
	}
}

// answer returns the response to a query, or nil if it deserves none.
func answer(query []byte, resolve func(string) (netip.Addr, error)) []byte {
	if len(query) < headerSize || query[2]&flagResponse != 0 {
		return nil
	}
	response := make([]byte, headerSize, len(query)+16)
	copy(response, query[:2])
	response[2], response[3] = flagResponse|query[2]&flagRecursionDesired, flagRecursionAvailable
	host, question := parseQuestion(query[headerSize:])
	if question == nil || query[2]&maskOpcode != 0 || binary.BigEndian.Uint16(query[4:]) != 1 {
		response[3] |= codeFormatError
		return response
	}
	response[5] = 1 // the count of questions
	response = append(response, question...)
	typeAndClass := []byte{0, typeA, 0, classIN}
	if !bytes.HasSuffix(question, typeAndClass) {
		return response
	}

	address, err := localhost, error(nil)
	if host != "localhost" && !strings.HasSuffix(host, ".localhost") {
		address, err = resolve(host)
	}
	switch {
	case errors.Is(err, errBlocked):
		response[3] |= codeNoSuchName // which, unlike a refusal, no client tries again
	case err != nil:
		response[3] |= codeServerFailure
	default:
		response[7] = 1                               // the count of answers
		response = append(response, 0xc0, headerSize) // a pointer to the question's name
		response = append(response, typeAndClass...)
		response = binary.BigEndian.AppendUint32(response, 0) // no caching, since a lookup renews the listeners
		response = binary.BigEndian.AppendUint16(response, net.IPv4len)
		response = append(response, address.AsSlice()...)
	}
	return response
}

// parseQuestion returns the name that is asked for and the whole question, which is nil if it is malformed.
func parseQuestion(body []byte) (host string, question []byte) {
	var labels []string
	for at := 0; at < min(len(body), longestName); {
		size := int(body[at])
		at++
		if size == 0 && at+4 <= len(body) {
			return strings.ToLower(strings.Join(labels, ".")), body[:at+4]
		}
		if size == 0 || size > longestLabel || at+size > len(body) {
			break
		}
		labels = append(labels, string(body[at:at+size]))
		at += size
	}
	return "", nil
}
