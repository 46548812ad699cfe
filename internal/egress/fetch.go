package egress

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"

	"github.com/agent-spaces/spaces/protocol"
)

// Transport makes HTTP requests on a space's behalf, each on a connection of its own that
// is checked and audited like the space's. It reads a response whole, up to maxBody bytes.
func (g *Gate) Transport(maxBody int64) http.RoundTripper { return fetcher{g, maxBody} }

type fetcher struct {
	gate    *Gate
	maxBody int64
}

func (f fetcher) RoundTrip(request *http.Request) (response *http.Response, err error) {
	ctx, url := request.Context(), request.URL
	usual, ok := map[string]string{"http": "80", "https": "443"}[url.Scheme]
	if !ok {
		return nil, fmt.Errorf("the scheme %.40q is neither http nor https", url.Scheme)
	}
	port, _ := strconv.Atoi(cmp.Or(url.Port(), usual)) // one that is out of range is refused below
	var exchangeErr error
	err = f.gate.withConn(ctx, dialRequest{target: target{url.Hostname(), port}, plainHTTP: url.Scheme == "http"},
		http.NoBody, func(outbound outboundConn) {
			//nolint:bodyclose // readWhole does
			response, exchangeErr = f.gate.roundTrip(ctx, request.Clone(ctx), outbound)
			if exchangeErr == nil {
				exchangeErr = f.readWhole(response)
			}
		})
	if refused, ok := errors.AsType[deniedError](err); ok {
		return nil, protocol.Errorf(protocol.CodePolicyDenied, "%v", refused)
	}
	if err != nil {
		return nil, err
	}
	if exchangeErr != nil {
		return nil, withoutAddresses(exchangeErr)
	}
	return response, nil
}

func (f fetcher) readWhole(response *http.Response) error {
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, f.maxBody+1))
	if int64(len(body)) > f.maxBody {
		return protocol.Errorf(protocol.CodeTooLarge,
			"the response is over the limit of %d MiB; download it with an ordinary HTTP client", f.maxBody>>20)
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	return err
}
