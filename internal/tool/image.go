package tool

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"image/color"
	_ "image/gif" // for image.Decode
	"image/jpeg"
	"image/png"
	"io"
	"math"
	"net/http"
	"slices"
	"time"

	"golang.org/x/image/draw"
	_ "golang.org/x/image/webp" // likewise
)

const (
	maxImages = 16
	// maxSide is the most pixels that Anthropic's API takes for a width or a height.
	maxSide = 8000
	// maxPixels is within the 30,000 patches of 32x32 pixels that OpenAI's API takes.
	maxPixels = 30_000_000
	// maxResultBytes is the most that Claude Desktop takes for a whole result, as JSON.
	maxResultBytes = 1_000_000
	// envelopeBytes is set aside for that JSON's own keys, and for the notes that follow the text.
	envelopeBytes = 8 << 10
	// maxScaledPixels bounds an image that is encoded anew. Providers scale a larger one down themselves.
	maxScaledPixels = 4_000_000

	// An image comes from the space, and is decoded on the host. These bound that.
	maxDecodedBytes = 256 << 20
	decodeTimeout   = 30 * time.Second
)

// imageTypes cannot hold a script, as SVG can.
var imageTypes = []string{"image/png", "image/jpeg", "image/gif", "image/webp"}

// deepColors can take 8 bytes for a pixel. Grey does if it has a transparent shade.
var deepColors = []color.Model{color.RGBA64Model, color.NRGBA64Model, color.Gray16Model}

// decoding is a semaphore, so that maxDecodedBytes holds for the whole process.
var decoding = make(chan struct{}, 1)

// An Image is a plot or a picture, whose first bytes agree with its type.
type Image struct {
	MIMEType string
	Data     []byte
}

func sniffImage(data []byte) (Image, bool) {
	found := Image{MIMEType: http.DetectContentType(data), Data: data}
	return found, slices.Contains(imageTypes, found.MIMEType)
}

func (r Runner) withImages(ctx context.Context, result Result, images ...Image) Result {
	result.Images = images
	if r.RawImages {
		return result
	}
	return r.FitImages(ctx, result)
}

// FitImages scales a result's images to fit it, and says what became of them. It leaves out one that does
// not decode: a provider would refuse that, and with it every later request of the conversation.
func (r Runner) FitImages(ctx context.Context, result Result) Result {
	images := result.Images
	text, _ := json.Marshal(Clip(result.Text, r.MaxText)) // strings always encode
	// Base64 takes four bytes for three.
	room := (maxResultBytes - envelopeBytes - len(text)) / 4 * 3
	// The small ones go first, and leave the rest of their share to the large.
	order, fitted, notes := make([]int, len(images)), make([]Image, len(images)), make([]string, len(images))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(len(images[a].Data), len(images[b].Data)) })
	for done, i := range order {
		var change string
		var err error
		if fitted[i], change, err = fitImage(ctx, images[i], room/(len(images)-done)); err != nil {
			change = "is not shown: " + err.Error()
		}
		room -= len(fitted[i].Data)
		switch {
		case change == "":
		case len(images) == 1:
			notes[i] = "[the image " + change + "]"
		default:
			notes[i] = fmt.Sprintf("[image %d %s]", i+1, change)
		}
	}
	result.Text = joinLines(result.Text, joinLines(notes...))
	result.Images = slices.DeleteFunc(fitted, func(each Image) bool { return each.Data == nil })
	return result
}

// fitImage returns an image of at most limit bytes. change says how it differs from the original, if it does.
func fitImage(ctx context.Context, original Image, limit int) (_ Image, change string, _ error) {
	select {
	case decoding <- struct{}{}:
		defer func() { <-decoding }()
	case <-ctx.Done():
		return Image{}, "", ctx.Err()
	}
	picture, declared, err := decode(ctx, original.Data)
	if err != nil {
		return Image{}, "", err
	}
	size := picture.Bounds().Size()
	longest := float64(max(size.X, size.Y))
	fits := max(declared.Width, declared.Height) <= maxSide && declared.Width*declared.Height <= maxPixels &&
		len(original.Data) <= limit
	// A provider may ignore EXIF. OpenAI takes no animated GIF, and Gemini none at all.
	_, turn := scanJPEG(original.Data)
	if fits && turn <= 1 && original.MIMEType != "image/gif" {
		return original, "", nil
	}
	factor := min(1, maxSide/longest, math.Sqrt(maxScaledPixels/float64(size.X*size.Y)))
	// PNG keeps text and lines sharp, and is worth a try where it may come near the limit.
	tryPNG := original.MIMEType != "image/jpeg" && float64(len(original.Data))*factor*factor < 2*float64(limit)
	for {
		scaledSize := image.Pt(max(1, int(float64(size.X)*factor+0.5)), max(1, int(float64(size.Y)*factor+0.5)))
		scaled := scale(picture, scaledSize)
		picture = scaled
		upright := turn.apply(scaled)
		var encoded bytes.Buffer
		if tryPNG {
			err = png.Encode(&encoded, upright)
		}
		if !tryPNG || encoded.Len() > limit {
			encoded.Reset()
			err = jpeg.Encode(&encoded, upright, &jpeg.Options{Quality: 80})
		}
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return Image{}, "", err
		}
		fitted, _ := sniffImage(encoded.Bytes())
		switch {
		case len(fitted.Data) <= limit && scaledSize == size && fits:
			return fitted, "", nil
		case len(fitted.Data) <= limit && scaledSize == size:
			return fitted, "was compressed to fit", nil
		case len(fitted.Data) <= limit:
			from, to := turn.size(size), turn.size(scaledSize)
			return fitted, fmt.Sprintf("was scaled from %dx%d to %dx%d pixels to fit", from.X, from.Y, to.X, to.Y), nil
		case scaledSize == image.Pt(1, 1):
			return Image{}, "", errors.New("the result has no room for it")
		}
		factor, tryPNG = factor*0.9*math.Sqrt(float64(max(1, limit))/float64(len(fitted.Data))), false
	}
}

// decode reads an image's header first, since a small file can stand for gigabytes of pixels. Of a GIF
// it returns the first frame, which may be smaller than the header says.
func decode(ctx context.Context, data []byte) (image.Image, image.Config, error) {
	damaged := errors.New("it is damaged, or in a form that cannot be read; save it anew as PNG")
	config, format, err := image.DecodeConfig(bytes.NewReader(data))
	if err != nil || config.Width <= 0 || config.Height <= 0 {
		return nil, config, damaged
	}
	bytesPerPixel := 4.0
	switch isBaseline, _ := scanJPEG(data); {
	case format == "jpeg" && !isBaseline: // a progressive one keeps all its coefficients too
		bytesPerPixel = 20
	case format == "webp", slices.Contains(deepColors, config.ColorModel):
		bytesPerPixel = 8
	}
	if float64(config.Width)*float64(config.Height)*bytesPerPixel > maxDecodedBytes {
		return nil, config,
			fmt.Errorf("%dx%d pixels are too many; save a smaller copy, or a part", config.Width, config.Height)
	}
	ctx, cancel := context.WithTimeout(ctx, decodeTimeout)
	defer cancel()
	picture, _, err := image.Decode(contextReader{ctx, bytes.NewReader(data)})
	if err != nil || picture.Bounds().Empty() {
		return nil, config, damaged
	}
	return picture, config, nil
}

// A contextReader stops a decoder when its context ends. A JPEG can ask for any number of passes over its pixels.
type contextReader struct {
	ctx context.Context
	io.Reader
}

func (r contextReader) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.Reader.Read(p[:min(len(p), 512)])
}

// scale shrinks a picture onto white, since JPEG has no transparency. It halves at most in one step, so that thin
// lines survive: package draw's better filters take 32 bytes for each pixel.
func scale(picture image.Image, size image.Point) *image.RGBA {
	for {
		from := picture.Bounds()
		next := image.NewRGBA(image.Rect(0, 0, max(size.X, from.Dx()/2), max(size.Y, from.Dy()/2)))
		draw.Draw(next, next.Rect, image.White, image.Point{}, draw.Src)
		draw.ApproxBiLinear.Scale(next, next.Rect, picture, from, draw.Over, nil)
		if picture = next; next.Rect.Size() == size {
			return next
		}
	}
}
