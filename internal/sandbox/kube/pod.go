package kube

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"maps"
	"math"
	"strconv"
	"strings"

	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// The labels and annotations of pods and claims.
const (
	installationLabel = "agent-spaces/installation"
	// roleLabel is spaceRole on the pods that the network policy selects.
	roleLabel = "agent-spaces/role"
	// keptLabel is "started" on a kept pod or claim. Stop changes a claim's to "stopped".
	keptLabel = "agent-spaces/kept"

	idAnnotation    = "agent-spaces/id"
	ownerAnnotation = "agent-spaces/owner"
	// specHashAnnotation is a digest of the spec, which a pod cannot change.
	specHashAnnotation = "agent-spaces/shape"
	// keyAnnotation holds the guest's wire.Container.Key.
	keyAnnotation = "agent-spaces/key"

	spaceRole, controlRole = "space", "control"
	started, stopped       = "started", "stopped"
)

// noEviction asks the cluster autoscaler and Karpenter not to take a pod's node away.
var noEviction = map[string]string{
	"cluster-autoscaler.kubernetes.io/safe-to-evict": "false", "karpenter.sh/do-not-disrupt": "true",
}

const mainContainer = "space"

// A pod requests its limits divided by these. Most spaces are idle, and whole requests would fit one on each core.
const memoryShare, cpuShare, diskShare = 4, 40, 4

// guestCapabilities prepare the space's accounts, start commands as the workload, end
// them, and count their files. The guest chooses which to pass on.
var guestCapabilities = []core.Capability{"CHOWN", "DAC_OVERRIDE", "FOWNER", "KILL", "SETGID", "SETPCAP", "SETUID"}

// nameOf returns the name of an id's pod and claim. It is fixed, so two replicas cannot start two pods on one volume.
func (b *backend) nameOf(id string) string {
	readable := strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= '0' && r <= '9' {
			return r
		}
		return '-'
	}, strings.ToLower(id))
	return fmt.Sprintf("space-%.40s-%.5x", readable, sha256.Sum256([]byte(b.options.Installation+"/"+id)))
}

func specHash(spec sandbox.Spec) string {
	limits := spec.Limits
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendln(nil,
		spec.Image, limits.MemoryMB, limits.CPUs, limits.Processes,
		limits.DiskMB, spec.ReadOnly, spec.Sudo, spec.Modules)))
}

func (b *backend) metadata(id string) meta.ObjectMeta {
	return meta.ObjectMeta{
		Name:        b.nameOf(id),
		Labels:      map[string]string{installationLabel: b.options.Installation, roleLabel: spaceRole},
		Annotations: map[string]string{idAnnotation: id, ownerAnnotation: b.options.OwnerID},
	}
}

// barePod has all that a space's pod and a probe's share.
func (b *backend) barePod(id string) *core.Pod {
	pod := &core.Pod{ObjectMeta: b.metadata(id), Spec: core.PodSpec{
		Hostname: "space", AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false),
		// The guest ignores SIGTERM. With no grace at all, a name would be free while its pod still ran.
		TerminationGracePeriodSeconds: new(int64(1)),
		DNSPolicy:                     core.DNSNone,
		DNSConfig: &core.PodDNSConfig{
			Nameservers: []string{"127.0.0.1"}, Options: []core.PodDNSConfigOption{{Name: "attempts", Value: new("1")}},
		},
		SecurityContext: &core.PodSecurityContext{
			RunAsUser: new(int64(0)), RunAsGroup: new(int64(0)),
			SeccompProfile: &core.SeccompProfile{Type: core.SeccompProfileTypeRuntimeDefault},
		},
		NodeSelector: b.options.NodeSelector,
	}}
	if class := b.options.RuntimeClass; class != "" {
		pod.Spec.RuntimeClassName = &class
	}
	for _, t := range b.options.Tolerations {
		operator := core.TolerationOpEqual
		if t.Value == "" {
			operator = core.TolerationOpExists
		}
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, core.Toleration{
			Key: t.Key, Operator: operator, Value: t.Value, Effect: core.TaintEffect(t.Effect),
		})
	}
	for _, name := range b.options.PullSecrets {
		pod.Spec.ImagePullSecrets = append(pod.Spec.ImagePullSecrets, core.LocalObjectReference{Name: name})
	}
	return pod
}

func (b *backend) container(
	name, image string, limits protocol.Limits, capabilities []core.Capability, args ...string,
) core.Container {
	return core.Container{
		Name: name, Image: image, ImagePullPolicy: b.pullPolicy(image),
		Args: args, WorkingDir: "/", Resources: resources(limits),
		TerminationMessagePath:   wire.PodTerminationLog,
		TerminationMessagePolicy: core.TerminationMessageFallbackToLogsOnError,
		SecurityContext: &core.SecurityContext{
			AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
			Capabilities: &core.Capabilities{Drop: []core.Capability{"ALL"}, Add: capabilities},
		},
	}
}

func mebibytes(count int) resource.Quantity {
	return *resource.NewQuantity(int64(count)<<20, resource.BinarySI)
}

func resources(limits protocol.Limits) core.ResourceRequirements {
	milli := int64(math.Round(limits.CPUs * 1000))
	return core.ResourceRequirements{
		Limits: core.ResourceList{
			core.ResourceMemory: mebibytes(limits.MemoryMB),
			core.ResourceCPU:    *resource.NewMilliQuantity(milli, resource.DecimalSI),
			// Well past where the guest steps in, since the kubelet's answer is an eviction.
			core.ResourceEphemeralStorage: mebibytes(2*limits.DiskMB + 1024),
		},
		Requests: core.ResourceList{
			core.ResourceMemory:           mebibytes(limits.MemoryMB / memoryShare),
			core.ResourceCPU:              *resource.NewMilliQuantity(max(1, milli/cpuShare), resource.DecimalSI),
			core.ResourceEphemeralStorage: mebibytes(limits.DiskMB / diskShare),
		},
	}
}

// spacePod keeps its files in the claim of its name, or else in a volume of its own.
func (b *backend) spacePod(id string, spec sandbox.Spec, onClaim bool) *core.Pod {
	pod := b.barePod(id)
	pod.Annotations[specHashAnnotation], pod.Annotations[keyAnnotation] = specHash(spec), rand.Text()
	maps.Copy(pod.Annotations, noEviction)
	// A guest that was not kept exits with 0 when its connection ends. So this one fixed policy both keeps a
	// kept pod's files, and ends a dead server's other pods.
	pod.Spec.RestartPolicy = core.RestartPolicyOnFailure
	// The guest serves DNS and stands in for web servers, on loopback.
	pod.Spec.SecurityContext.Sysctls = []core.Sysctl{{Name: "net.ipv4.ip_unprivileged_port_start", Value: "0"}}

	files := core.VolumeSource{EmptyDir: &core.EmptyDirVolumeSource{}}
	if onClaim {
		files = core.VolumeSource{PersistentVolumeClaim: &core.PersistentVolumeClaimVolumeSource{ClaimName: pod.Name}}
	}
	shared := resource.NewQuantity(sandbox.SharedMemory(spec.Limits), resource.BinarySI)
	pod.Spec.Volumes = []core.Volume{
		{Name: "files", VolumeSource: files},
		{Name: "guest", VolumeSource: core.VolumeSource{EmptyDir: &core.EmptyDirVolumeSource{}}},
		{
			Name: "shm", VolumeSource: core.VolumeSource{
				EmptyDir: &core.EmptyDirVolumeSource{Medium: core.StorageMediumMemory, SizeLimit: shared},
			},
		},
	}

	user, capabilities := wire.UID, guestCapabilities
	if spec.Root {
		user = 0
	}
	if spec.Sudo {
		capabilities = append([]core.Capability{"FSETID"}, capabilities...)
	}
	prepare := b.container("prepare", b.options.GuestImage, spec.Limits,
		[]core.Capability{"CHOWN", "DAC_OVERRIDE", "FOWNER"}, wire.PrepareArg, strconv.Itoa(user))
	prepare.VolumeMounts = []core.VolumeMount{
		{Name: "files", MountPath: wire.PodFiles}, {Name: "guest", MountPath: wire.PodGuestDir},
	}

	space := b.container(mainContainer, spec.Image, spec.Limits, capabilities, wire.PodArg)
	space.Command, space.SecurityContext.ReadOnlyRootFilesystem = []string{wire.PodGuest}, nil
	// The kubelet reads the label anew each time that it starts the container.
	space.Env = []core.EnvVar{{Name: wire.KeptVariable, ValueFrom: &core.EnvVarSource{
		FieldRef: &core.ObjectFieldSelector{FieldPath: "metadata.labels['" + keptLabel + "']"},
	}}}
	space.VolumeMounts = []core.VolumeMount{
		{Name: "guest", MountPath: wire.PodGuestDir, ReadOnly: true}, {Name: "shm", MountPath: wire.SharedMemory},
	}
	for _, dir := range wire.PodDirs {
		space.VolumeMounts = append(space.VolumeMounts,
			core.VolumeMount{
				Name: "files", SubPath: wire.PodSubPath(dir), MountPath: dir,
				ReadOnly: spec.ReadOnly && dir == wire.Workspace,
			})
	}
	pod.Spec.InitContainers, pod.Spec.Containers = []core.Container{prepare}, []core.Container{space}
	return pod
}
