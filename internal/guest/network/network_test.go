package network

import (
	"fmt"
	"net"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/dns/dnsmessage"
)

func FuzzEveryAnswerIsSoundDNS(f *testing.F) {
	for _, kind := range []dnsmessage.Type{dnsmessage.TypeA, dnsmessage.TypeAAAA} {
		question := dnsmessage.Question{
			Name: dnsmessage.MustNewName("One.test."), Type: kind, Class: dnsmessage.ClassINET,
		}
		query, _ := (&dnsmessage.Message{Questions: []dnsmessage.Question{question}}).Pack()
		for size := range len(query) + 1 {
			f.Add(query[:size])
		}
	}
	f.Fuzz(func(t *testing.T, query []byte) {
		resolved := 0
		response := answer(query, func(string) (netip.Addr, error) { resolved++; return localhost, nil })
		var asked, got dnsmessage.Message
		if asked.Unpack(query) != nil || response == nil {
			return
		}
		if err := got.Unpack(response); err != nil || got.ID != asked.ID || len(got.Answers) < resolved {
			t.Fatalf("got %+v, %v", got, err)
		}
		if len(got.Answers) > 0 && asked.Questions[0].Type != dnsmessage.TypeA {
			t.Errorf("%v has an answer", asked.Questions[0])
		}
	})
}

type idleListener struct{ net.Listener }

func (idleListener) Close() error { return nil }

func (n *Network) hold(host string) *name {
	n.mu.Lock()
	defer n.mu.Unlock()
	entry := n.addLocked(host)
	entry.listeners[443], entry.used = idleListener{}, time.Now()
	return entry
}

func (n *Network) holds(host string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.names[host] != nil
}

func TestANameIsReleasedOnceItIsLongUnused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(nil)
		n.hold("idle")
		busy := n.hold("busy")
		n.use(busy, +1)
		time.Sleep(3 * nameIdleTimeout)
		if n.holds("idle") || !n.holds("busy") {
			t.Error("want only the name with a connection")
		}
		n.use(busy, -1)
		time.Sleep(nameIdleTimeout + time.Second)
		if n.holds("busy") {
			t.Error("the name outlived its connection")
		}
	})
}

func TestTheStalestNamesMakeRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(nil)
		for i := range maxListeners {
			n.hold(fmt.Sprint(i))
			time.Sleep(time.Millisecond)
		}
		n.evictLocked(2)
		if n.holds("0") || n.holds("1") || !n.holds("2") {
			t.Error("want the two stalest gone")
		}
	})
}
