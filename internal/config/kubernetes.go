package config

import (
	"errors"
	"slices"
	"strings"
)

// Kubernetes holds the settings of that backend.
type Kubernetes struct {
	Kubeconfig, Namespace      string
	GuestImage, PullPolicy     string
	StorageClass, RuntimeClass string
	NodeSelector               map[string]string
	Tolerations                []Toleration
	PullSecrets, AllowedImages []string
	AllowUnenforcedNetwork     bool
}

// A Toleration names a taint. An empty Value or Effect matches any.
type Toleration struct{ Key, Value, Effect string }

func (k *Kubernetes) settings() []setting {
	return []setting{
		{
			"kubeconfig", Sandboxes, kindPath, "",
			"Kubernetes: the cluster (default: as kubectl, or else the pod's own account)",
			into(&k.Kubeconfig, verbatim),
		},
		{
			"namespace", Sandboxes, kindName, "",
			"Kubernetes: where pods go (default: the context's, or the pod's own)", into(&k.Namespace, verbatim),
		},
		{
			"guest-image", Sandboxes, kindName, "agent-spaces-guest:dev",
			"Kubernetes: the image that brings the guest into a pod", into(&k.GuestImage, verbatim),
		},
		{
			"storage-class", Sandboxes, kindName, "",
			"Kubernetes: the class of the volumes that outlive spaces' pods, or none (default: the cluster's)",
			into(&k.StorageClass, verbatim),
		},
		{
			"runtime-class", Sandboxes, kindName, "",
			"Kubernetes: the pods' RuntimeClass", into(&k.RuntimeClass, verbatim),
		},
		{
			"node-selector", Sandboxes, kindList, "",
			"Kubernetes: labels that nodes must have, as key=value,...", into(&k.NodeSelector, parseSelector),
		},
		{
			"tolerations", Sandboxes, kindList, "",
			"Kubernetes: taints that pods tolerate, as key[=value][:effect],...",
			into(&k.Tolerations, parseTolerations),
		},
		{
			"pull-secrets", Sandboxes, kindList, "",
			"Kubernetes: secrets for pulling images, as name,...", into(&k.PullSecrets, parseNames),
		},
		{
			"pull-policy", Sandboxes, kindName, "",
			"Kubernetes: Always or IfNotPresent (default: look each tag up, and if that fails use the node's copy)",
			into(&k.PullPolicy, parsePullPolicy),
		},
		{
			"allowed-images", Sandboxes, kindList, "",
			"Kubernetes: images that ordinary keys may name, as name, repository:*, path/* or *,...",
			into(&k.AllowedImages, parseImagePatterns),
		},
		{
			"allow-unenforced-network", Sandboxes, kindBool, "false",
			"Kubernetes: do not check that NetworkPolicy is enforced", into(&k.AllowUnenforcedNetwork, parseBool),
		},
	}
}

func parseNames(text string) (names []string, err error) {
	for name := range strings.SplitSeq(text, ",") {
		name = strings.TrimSpace(name)
		if name == "" {
			return nil, errors.New("want a comma only between two items")
		}
		names = append(names, name)
	}
	return names, nil
}

func parseImagePatterns(text string) ([]string, error) {
	patterns, err := parseNames(text)
	for _, pattern := range patterns {
		if pattern != "*" && strings.Contains(strings.TrimSuffix(strings.TrimSuffix(pattern, "/*"), ":*"), "*") {
			return nil, errors.New(
				"want a * only by itself or at the end, as in python:* or registry.example.com/team/*")
		}
	}
	return patterns, err
}

// parsePullPatterns refuses a lone *, under which a key could name any host as a registry.
func parsePullPatterns(text string) ([]string, error) {
	patterns, err := parseImagePatterns(text)
	if slices.Contains(patterns, "*") {
		return nil, errors.New("want each registry by name, as in docker.io/* or docker.io/library/*")
	}
	return patterns, err
}

func parsePullPolicy(text string) (string, error) {
	if text != "Always" && text != "IfNotPresent" {
		return "", errors.New("want Always or IfNotPresent")
	}
	return text, nil
}

func parseSelector(text string) (map[string]string, error) {
	pairs, err := parseNames(text)
	labels := map[string]string{}
	for _, pair := range pairs {
		key, value, found := strings.Cut(pair, "=")
		if !found || key == "" {
			return nil, errors.New("want key=value,..., such as pool=spaces")
		}
		labels[key] = value
	}
	return labels, err
}

func parseTolerations(text string) (all []Toleration, err error) {
	taints, err := parseNames(text)
	for _, taint := range taints {
		var t Toleration
		taint, t.Effect, _ = strings.Cut(taint, ":")
		t.Key, t.Value, _ = strings.Cut(taint, "=")
		if t.Key == "" || !slices.Contains([]string{"", "NoSchedule", "PreferNoSchedule", "NoExecute"}, t.Effect) {
			return nil, errors.New(
				"want key[=value][:effect],..., where the effect is NoSchedule, PreferNoSchedule or NoExecute")
		}
		all = append(all, t)
	}
	return all, err
}
