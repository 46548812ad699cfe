package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"reflect"
	"strings"
	"sync"
	"time"

	core "k8s.io/api/core/v1"
	networking "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/agent-spaces/spaces/protocol"
)

// The resources that the backend uses.
const (
	pods     = "pods"
	claims   = "persistentvolumeclaims"
	events   = "events"
	policies = "networkpolicies"
)

// requestTimeout is how long the API server may take to answer.
const requestTimeout = 10 * time.Second

// An api is a client of one namespace.
type api struct {
	namespace        string
	core, networking *rest.RESTClient
	// requests and upgrades differ in that a WebSocket needs HTTP/1.1.
	requests, upgrades *http.Client
}

// codecs knows only the kinds in use. The stock clientset links every API group, and every command would pay
// for their package init.
var codecs = sync.OnceValue(func() runtime.NegotiatedSerializer {
	klog.SetSlogLogger(slog.New(slog.DiscardHandler)) // what matters comes back as an error
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(core.SchemeGroupVersion,
		&core.Namespace{}, &core.Pod{}, &core.PodList{}, &core.PersistentVolumeClaim{},
		&core.PersistentVolumeClaimList{}, &core.EventList{})
	scheme.AddKnownTypes(networking.SchemeGroupVersion, &networking.NetworkPolicy{})
	meta.AddToGroupVersion(scheme, core.SchemeGroupVersion)
	meta.AddToGroupVersion(scheme, networking.SchemeGroupVersion)
	return serializer.NewCodecFactory(scheme).WithoutConversion()
})

func connect(kubeconfig, namespace string) (*api, error) {
	serializers := codecs()
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = kubeconfig, nil
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{})
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, unavailable(
			"found no Kubernetes cluster; name one with --kubeconfig, or run in a pod with a service account")
	}
	if err == nil && namespace == "" {
		namespace, _, err = loader.Namespace()
	}
	if err != nil {
		return nil, err
	}
	config.QPS = -1 // the API server's own fairness paces us
	config.UserAgent = "agent-spaces"
	config.NegotiatedSerializer = serializers
	config.WarningHandler = rest.NoWarnings{}

	a := &api{namespace: namespace}
	plain := rest.CopyConfig(config)
	plain.NextProtos = []string{"http/1.1"}
	if a.upgrades, err = rest.HTTPClientFor(plain); err != nil {
		return nil, err
	}
	if a.requests, err = rest.HTTPClientFor(config); err != nil {
		return nil, err
	}
	clientOf := func(path string, group schema.GroupVersion) (*rest.RESTClient, error) {
		config.APIPath, config.GroupVersion = path, &group
		return rest.RESTClientForConfigAndClient(config, a.requests)
	}
	if a.core, err = clientOf("/api", core.SchemeGroupVersion); err != nil {
		return nil, err
	}
	a.networking, err = clientOf("/apis", networking.SchemeGroupVersion)
	return a, err
}

// namespaceID names the namespace so that one of the same name, in another cluster or made anew, differs.
func (a *api) namespaceID(ctx context.Context) (string, error) {
	var namespace core.Namespace
	err := send(ctx, a.core.Get().Resource("namespaces").Name(a.namespace).MaxRetries(2), &namespace)
	return a.namespace + "/" + string(namespace.UID), err
}

func (a *api) request(verb, resource string) *rest.Request {
	client := a.core
	if resource == policies {
		client = a.networking
	}
	return client.Verb(verb).Namespace(a.namespace).Resource(resource).MaxRetries(2)
}

// send decodes the answer into result, unless that is nil.
func send(ctx context.Context, request *rest.Request, result runtime.Object) error {
	bounded, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	answer := request.Do(bounded)
	err := answer.Error()
	if err == nil && result != nil {
		// The decoder writes into the slices and maps that it finds, and an object
		// that was just sent shares some with others, such as guestCapabilities.
		reflect.ValueOf(result).Elem().SetZero()
		err = answer.Into(result)
	}
	if err != nil {
		return cmp.Or(context.Cause(ctx), wrapAPIError(err))
	}
	return nil
}

// get returns nil if there is no such object.
func get[T any, P interface {
	*T
	runtime.Object
}](ctx context.Context, a *api, resource, name string) (P, error) {
	object := P(new(T))
	if err := send(ctx, a.request(http.MethodGet, resource).Name(name), object); err != nil {
		return nil, ignoreNotFound(err)
	}
	return object, nil
}

func (a *api) create(ctx context.Context, resource string, object runtime.Object) error {
	// It ignores cancellation, or the object could appear after its removal.
	return retryForQuota(ctx, func() error {
		return send(context.WithoutCancel(ctx), a.request(http.MethodPost, resource).Body(object), object)
	})
}

// retryForQuota repeats a write that a ResourceQuota turned away undecided. Admission updates the quota's own object,
// so writes that come together conflict there, and a new quota refuses all until it has been counted.
func retryForQuota(ctx context.Context, write func() error) error {
	deadline := time.Now().Add(requestTimeout)
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		err := write()
		undecided := apierrors.IsConflict(err) ||
			apierrors.IsForbidden(err) && strings.Contains(err.Error(), "status unknown for quota")
		if !undecided || time.Now().After(deadline) || sleep(ctx, wait.Jitter(pause, 1)) != nil {
			return err
		}
	}
}

func (a *api) setLabel(ctx context.Context, resource, name, label, value string) error {
	return a.patch(ctx, resource, name, fmt.Appendf(nil, `{"metadata":{"labels":{%q:%q}}}`, label, value))
}

func (a *api) patch(ctx context.Context, resource, name string, patch []byte) error {
	return retryForQuota(ctx, func() error {
		return send(ctx,
			a.request(http.MethodPatch, resource).
				SetHeader("Content-Type", string(types.MergePatchType)).Name(name).Body(patch), nil)
	})
}

// remove does not wait. It is no error if the object is gone, or has ceased to meet the conditions.
func (a *api) remove(ctx context.Context, resource, name string, conditions *meta.Preconditions) error {
	err := send(ctx,
		a.request(http.MethodDelete, resource).Name(name).Body(&meta.DeleteOptions{Preconditions: conditions}), nil)
	if apierrors.IsConflict(err) {
		return nil
	}
	return ignoreNotFound(err)
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// An apiError is an error that is safe to show callers, with its cause.
type apiError struct {
	public *protocol.Error
	cause  error
}

func (e apiError) Error() string   { return e.public.Error() }
func (e apiError) Unwrap() []error { return []error{e.public, e.cause} }

func wrapAPIError(err error) error {
	code, what := protocol.CodeUnavailable, "Kubernetes refused"
	_, answered := errors.AsType[*apierrors.StatusError](err)
	switch {
	case !answered:
		what = "Kubernetes cannot be reached"
	case apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota"):
		code = protocol.CodeAtCapacity
	case apierrors.IsInvalid(err):
		code = protocol.CodeValidation
	}
	return apiError{&protocol.Error{Code: code, Message: what + ": " + err.Error()}, err}
}

func unavailable(format string, args ...any) error {
	return protocol.Errorf(protocol.CodeUnavailable, format, args...)
}

func unsupported(format string, args ...any) error {
	return protocol.Errorf(protocol.CodeNotSupported, format, args...)
}

// sleep returns early, with the reason, if ctx ends.
func sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(duration):
		return nil
	}
}
