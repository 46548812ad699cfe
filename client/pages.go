package client

import (
	"context"
	"iter"
	"maps"
	"net/http"
	"net/url"
	"strconv"
)

const pageSize = 100

// list walks the pages of a collection. An item made meanwhile pushes older
// ones on to the next page, so those already seen are left out.
func list[T any](
	ctx context.Context, c *Client, path string, filter url.Values, id func(T) string,
) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		seen := map[string]bool{}
		for offset := 0; ; {
			query := url.Values{"limit": {strconv.Itoa(pageSize)}, "offset": {strconv.Itoa(offset)}}
			maps.Copy(query, filter)
			page, err := exchange[[]T](ctx, c, request{method: http.MethodGet, path: path, query: query})
			if err != nil {
				var none T
				yield(none, err)
				return
			}
			for _, item := range *page.Data {
				if !seen[id(item)] && !yield(item, nil) {
					return
				}
				seen[id(item)] = true
			}
			if !page.Meta.HasMore || len(*page.Data) == 0 {
				return
			}
			offset += len(*page.Data)
		}
	}
}
