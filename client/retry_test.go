package client_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/internal/server/rest"
	"github.com/agent-spaces/spaces/internal/server/rest/resttest"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

// through returns a client whose answers pass by see. An error from it drops the connection.
func through(
	t *testing.T, server *resttest.Server, retryFor time.Duration, see func(*http.Response) error,
) *client.Client {
	t.Helper()
	target, err := url.Parse(server.URL)
	must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ModifyResponse = see
	proxy.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	front := httptest.NewServer(proxy)
	t.Cleanup(front.Close)
	c, err := client.New(client.Options{BaseURL: front.URL, APIKey: server.AdminKey, RetryFor: retryFor})
	must(t, err)
	return c
}

func TestARunWhoseAnswerIsLostIsRetriedAndRunsOnce(t *testing.T) {
	var runs atomic.Int32
	c := through(t, resttest.Start(t), 0, func(r *http.Response) error {
		if strings.HasSuffix(r.Request.URL.Path, "/runs") && runs.Add(1) <= 2 {
			return errors.New("lost")
		}
		return nil
	})
	made, err := c.CreateSpace(t.Context(), protocol.SpaceOptions{})
	must(t, err)
	_, err = c.Exec(t.Context(), made.ID, "echo once >> log")
	must(t, err)
	event, err := c.Exec(t.Context(), made.ID, "cat log")
	if err != nil || event.Stdout != "once\n" || runs.Load() != 4 {
		t.Errorf("the log holds %q (%v) after %d requests", event.Stdout, err, runs.Load())
	}
}

func TestADeletionWhoseAnswerIsLostIsNotRepeated(t *testing.T) {
	var deletions atomic.Int32
	c := through(t, resttest.Start(t), 0, func(r *http.Response) error {
		if r.Request.Method == http.MethodDelete {
			deletions.Add(1)
			return errors.New("lost")
		}
		return nil
	})
	made, err := c.CreateSpace(t.Context(), protocol.SpaceOptions{})
	must(t, err, c.WriteFile(t.Context(), made.ID, "a", strings.NewReader("a")))
	for _, err := range []error{
		c.DeleteFile(t.Context(), made.ID, "a", false),
		c.StopKernel(t.Context(), made.ID, "a"), c.RemoveImage(t.Context(), "a"),
	} {
		if _, broke := errors.AsType[*url.Error](err); !broke || deletions.Load() != 3 {
			t.Errorf("got %v after %d requests", err, deletions.Load())
		}
	}
}

func TestTheTimeoutOfTheCallersHTTPClientEndsTheCall(t *testing.T) {
	var tries atomic.Int32
	mute := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		tries.Add(1)
		near, _ := net.Pipe()
		return near, nil
	}}
	c, err := client.New(client.Options{
		BaseURL: "http://mute.invalid", APIKey: "k",
		HTTPClient: &http.Client{Transport: mute, Timeout: time.Millisecond},
	})
	must(t, err)
	if _, err := c.GetSpace(t.Context(), "a"); !errors.Is(err, context.DeadlineExceeded) || tries.Load() > 1 {
		t.Errorf("got %v after %d tries", err, tries.Load())
	}
}

func TestAFullServerIsWaitedOutUnlessTheCallerSaysOtherwise(t *testing.T) {
	server := resttest.Start(t, resttest.WithService(func(o *space.Options) { o.Quotas.MaxSpaces = 1 }))
	impatient := through(t, server, -1, nil)
	first, err := impatient.CreateSpace(t.Context(), protocol.SpaceOptions{})
	must(t, err)
	_, err = impatient.CreateSpace(t.Context(), protocol.SpaceOptions{})
	wantCode(t, err, protocol.CodeAtCapacity)

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err = through(t, server, 0, func(*http.Response) error { cancel(); return nil }).
		CreateSpace(ctx, protocol.SpaceOptions{})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled wait gave %v", err)
	}

	_, err = through(t, server, 0, func(r *http.Response) error {
		if r.StatusCode != http.StatusTooManyRequests {
			return nil
		}
		return impatient.DestroySpace(t.Context(), first.ID)
	}).CreateSpace(t.Context(), protocol.SpaceOptions{})
	must(t, err)
}

// lateRefusal ends a call's context just as a refusal arrives.
type lateRefusal struct{ cancel func() }

func (l lateRefusal) RoundTrip(*http.Request) (*http.Response, error) {
	l.cancel()
	return &http.Response{StatusCode: http.StatusTooManyRequests, Body: http.NoBody}, nil
}

func TestACallThatIsCancelledAsItIsRefusedSaysThatItWasCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	c, err := client.New(client.Options{
		BaseURL: "http://full.invalid", APIKey: "k", HTTPClient: &http.Client{Transport: lateRefusal{cancel}},
	})
	must(t, err)
	if _, err := c.GetSpace(ctx, "a"); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestAnUploadFromMemoryOutwaitsTheKeysRate(t *testing.T) {
	t.Parallel()
	server := resttest.Start(t, resttest.WithAPI(func(o *rest.Options) { o.KeyRate.Value = 1 }))
	key := server.NewKey(t, "limited")
	patient, err := client.New(client.Options{BaseURL: server.URL, APIKey: key})
	must(t, err)
	made, err := patient.CreateSpace(t.Context(), protocol.SpaceOptions{})
	must(t, err)
	for err == nil {
		err = patient.WriteFile(t.Context(), made.ID, "a", io.MultiReader(strings.NewReader("a stream")))
	}
	wantCode(t, err, protocol.CodeRateLimited)
	must(t, patient.WriteFile(t.Context(), made.ID, "a", strings.NewReader("whole")))
	event, err := through(t, server, -1, nil).Exec(t.Context(), made.ID, "cat a")
	if err != nil || event.Stdout != "whole" {
		t.Errorf("the file holds %q (%v)", event.Stdout, err)
	}
}
