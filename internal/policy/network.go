package policy

import (
	"fmt"
	"math"
	"net"
	"net/netip"
	"slices"
	"strconv"
)

// WithHostApproval returns the policy with Ask for the hosts that its own rules
// neither allow nor block. The ceiling, and a network turned off by choice, still deny.
func (p *Policy) WithHostApproval() *Policy {
	own := *p.layers[0]
	if p.offline || own.missing != "" {
		return p
	}
	if !own.network {
		own.allowedDomains = list[domainRule]{texts: []string{}}
	}
	own.network, own.asksHosts = true, true
	return &Policy{layers: append([]*layer{&own}, p.layers[1:]...), explicit: p.explicit}
}

// WithHosts returns the policy with more allowed hosts, which are written as in allowedDomains.
// Blocked hosts, the ceiling, and a network turned off by choice, still deny.
func (p *Policy) WithHosts(hosts []string) *Policy {
	if len(hosts) == 0 || p.offline || p.layers[0].missing != "" {
		return p
	}
	own := *p.layers[0]
	if !own.network {
		own.network, own.allowedDomains = true, list[domainRule]{texts: []string{}}
	}
	own.allowedDomains.rules = slices.Concat(own.allowedDomains.rules, validRules(hosts))
	if own.allowedDomains.restricts() {
		own.allowedDomains.texts = slices.Concat(own.allowedDomains.texts, hosts)
	}
	changed := *p
	changed.layers = append([]*layer{&own}, p.layers[1:]...)
	return &changed
}

// HostsCover reports whether one of hosts, which are written as in allowedDomains, matches a host and a port.
func HostsCover(hosts []string, host string, port int) bool {
	host, _, err := canonicalHost(host)
	return err == nil && findDomain(validRules(hosts), host, port) >= 0
}

func validRules(hosts []string) (rules []domainRule) {
	for _, text := range hosts {
		if rule, err := parseAllowedDomain(text); err == nil {
			rules = append(rules, rule)
		}
	}
	return rules
}

// NetworkEnabled reports whether any connection could be allowed.
func (p *Policy) NetworkEnabled() bool {
	return !slices.ContainsFunc(p.layers, func(l *layer) bool {
		return !l.network || !l.asksHosts && l.allowedDomains.restricts() && len(l.allowedDomains.rules) == 0
	})
}

// Connect judges a connection to a host name or an IP address, in any spelling.
func (p *Policy) Connect(host string, port int) Decision {
	host, decision := p.canonicalAllowedHost(host)
	if decision.Verdict != Allow {
		return decision
	}
	if port < 1 || port > math.MaxUint16 {
		return p.layers[0].deny("network.allowedDomains", "use a port between 1 and 65535", "%d is not a port", port)
	}
	return p.decide(func(l *layer) Decision { return l.judgeHost(host, port) })
}

// AllowsByName reports whether a rule allows this host or its domain in particular, and not just any host.
func (p *Policy) AllowsByName(host string, port int) bool {
	host, decision := p.canonicalAllowedHost(host)
	return decision.Verdict == Allow && slices.ContainsFunc(p.layers, func(l *layer) bool {
		return slices.ContainsFunc(l.allowedDomains.rules, func(r domainRule) bool {
			return r.host != "*" && r.covers(host, port)
		})
	})
}

// Address judges an address that an allowed host resolves to. Only a rule that blocks can refuse it.
func (p *Policy) Address(address netip.Addr, port int) Decision {
	host := address.WithZone("").Unmap().String()
	return p.decide(func(l *layer) Decision {
		if findDomain(l.blockedDomains.rules, host, port) < 0 {
			return allow
		}
		return l.judgeHost(host, port)
	})
}

// Lookup judges a DNS query. It allows a name that Connect does not deny on some port,
// and returns those ports; anyPort is set if they are too many to list, and
// ports then holds the allowed ones among 80, 443 and those that rules name.
func (p *Policy) Lookup(host string) (ports []int, anyPort bool, decision Decision) {
	host, decision = p.canonicalAllowedHost(host)
	if decision.Verdict != Allow {
		return nil, false, decision
	}
	judge := func(port int) Decision { return p.decide(func(l *layer) Decision { return l.judgeHost(host, port) }) }
	named := p.portsNamedFor(host)
	candidates := slices.Concat(webPorts, named)
	slices.Sort(candidates)
	ports = slices.DeleteFunc(slices.Compact(candidates), func(port int) bool { return judge(port).Verdict == Deny })
	decision = judge(everyPort)
	switch {
	case decision.Verdict != Deny || len(ports) > 0:
		return ports, decision.Verdict != Deny, allow
	case len(named) > 0:
		decision = judge(named[0]) // it tells what overrules the rule that allows
	}
	return nil, false, decision
}

func (p *Policy) portsNamedFor(host string) (ports []int) {
	for _, l := range p.layers {
		for _, rule := range l.allowedDomains.rules {
			if rule.coversHost(host) {
				ports = append(ports, rule.ports...)
			}
		}
	}
	return ports
}

// canonicalAllowedHost returns a host's canonical spelling, if the network is on and it has one.
func (p *Policy) canonicalAllowedHost(host string) (string, Decision) {
	decision := p.decide(func(l *layer) Decision {
		if l.network {
			return allow
		}
		return l.denyDisabled("network.enabled",
			"the network is turned off in this space", l.hostSuggestion(fmt.Sprintf("%.200q", host)))
	})
	if decision.Verdict != Allow {
		return "", decision
	}
	canonical, _, err := canonicalHost(host)
	if err != nil {
		return "", p.layers[0].deny("network.allowedDomains",
			"use a host name, or an IP address in its usual form", "%.200q cannot be judged: %v", host, err)
	}
	return canonical, allow
}

func (l *layer) judgeHost(host string, port int) Decision {
	blocked := findDomain(l.blockedDomains.rules, host, port)
	if blocked < 0 && (!l.allowedDomains.restricts() || findDomain(l.allowedDomains.rules, host, port) >= 0) {
		return allow
	}
	if port != everyPort {
		host = net.JoinHostPort(host, strconv.Itoa(port))
	}
	if blocked >= 0 {
		return l.deny("network.blockedDomains", "get what you need from another host",
			"%s matches %q, which is blocked", host, l.blockedDomains.texts[blocked])
	}
	decision := l.deny("network.allowedDomains",
		fmt.Sprintf("%s; the allowed hosts are: %s", l.hostSuggestion(host), l.allowedDomains),
		"%s is not an allowed host", host)
	if l.asksHosts {
		decision.Verdict = Ask
	}
	return decision
}

func (l *layer) hostSuggestion(host string) string {
	if l.isCeiling {
		return fmt.Sprintf("work without %s, which only the operator can allow", host)
	}
	return fmt.Sprintf("work without %s, or ask the user to add it to network.allowedDomains", host)
}
