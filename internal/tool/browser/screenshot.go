package browser

import (
	"context"
	"errors"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/page"
)

// A screenshot is bounded in pixels of a side, and in bytes. Package tool scales it further if need be.
const maxSide, maxImage = 8000, 3 << 20

// Screenshot returns a PNG of the window's view or of the whole page, or a JPEG if that is too large.
func (b Browser) Screenshot(ctx context.Context, whole bool) (Report, error) {
	a := &action{}
	return b.do(ctx, a, func(context.Context) (Report, error) {
		report, err := a.screenshot(a.tab.ctx, whole)
		return report, a.tab.withCause(err)
	})
}

func (a *action) screenshot(ctx context.Context, whole bool) (Report, error) {
	top, err := a.topFrame(ctx)
	if err != nil {
		return Report{}, err
	}
	var params page.CaptureScreenshotParams
	if whole {
		metrics, err := query(ctx, a.tab.session, page.GetLayoutMetrics, cdp.Empty{})
		if err != nil {
			return Report{}, err
		}
		if size := metrics.CSSContentSize; size != nil {
			params.CaptureBeyondViewport = new(true)
			params.Clip = &page.Viewport{Width: min(size.Width, maxSide/4), Height: min(size.Height, maxSide), Scale: 1}
			if size.Height > maxSide {
				a.events.note("the image holds the first %d of the page's %.0f pixels of height",
					maxSide, min(size.Height, 1e9))
			}
		}
	}
	for _, params.Format = range []page.CaptureScreenshotFormat{"png", "jpeg"} {
		shot, err := query(ctx, a.tab.session, page.CaptureScreenshot, params)
		if err == nil && len(shot.Data) <= maxImage {
			return Report{Text: "[a screenshot of " + line(top.URL) + "]", Image: shot.Data}, nil
		}
		if err != nil && !errors.Is(err, errTooLarge) {
			return Report{}, err
		}
		params.Quality = new(int64(60))
	}
	return Report{}, errors.New("the image is too large; leave out full_page")
}
