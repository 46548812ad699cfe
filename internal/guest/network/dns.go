package network

import (
	"bytes"
	"errors"
	"net"
	"net/netip"
	"strings"
	"time"

	"golang.org/x/net/dns/dnsmessage"
)

// maxQuery is the most that is read of a datagram.
const maxQuery = 1500

func (n *Network) serveDNS(socket *net.UDPConn) {
	buf := make([]byte, maxQuery)
	for {
		size, from, err := socket.ReadFromUDPAddrPort(buf)
		if err != nil {
			time.Sleep(retryDelay)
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

// answer returns the response to a query, or nil for a datagram that is not one. Only a question of type A gets a
// record. Any other gets an empty answer, so that a client which asks for IPv6 too settles for IPv4.
func answer(query []byte, resolve func(string) (netip.Addr, error)) []byte {
	var parser dnsmessage.Parser
	header, err := parser.Start(query)
	if err != nil || header.Response {
		return nil
	}
	response := dnsmessage.Message{Header: dnsmessage.Header{
		ID: header.ID, Response: true, RecursionDesired: header.RecursionDesired, RecursionAvailable: true,
	}}
	questions, err := parser.AllQuestions()
	if err != nil || header.OpCode != 0 || len(questions) != 1 {
		response.RCode = dnsmessage.RCodeFormatError
	} else {
		response.Questions = questions
		response.Answers, response.RCode = lookUp(questions[0], resolve)
	}
	packed, _ := response.Pack() // a name that was parsed can be packed
	return packed
}

func lookUp(q dnsmessage.Question, resolve func(string) (netip.Addr, error)) ([]dnsmessage.Resource, dnsmessage.RCode) {
	if q.Type != dnsmessage.TypeA || q.Class != dnsmessage.ClassINET {
		return nil, dnsmessage.RCodeSuccess
	}
	host := strings.ToLower(strings.TrimSuffix(q.Name.String(), "."))
	address, err := localhost, error(nil)
	if host != "localhost" && !strings.HasSuffix(host, ".localhost") {
		address, err = resolve(host)
	}
	switch {
	case errors.Is(err, errBlocked):
		return nil, dnsmessage.RCodeNameError // unlike REFUSED, no client retries NXDOMAIN
	case err != nil:
		return nil, dnsmessage.RCodeServerFailure
	}
	return []dnsmessage.Resource{{
		// A TTL of zero forbids caching, since each lookup renews the name's listeners.
		Header: dnsmessage.ResourceHeader{Name: q.Name, Class: dnsmessage.ClassINET, TTL: 0},
		Body:   &dnsmessage.AResource{A: address.As4()},
	}}, dnsmessage.RCodeSuccess
}
