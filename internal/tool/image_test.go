package tool_test

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"hash/crc32"
	"image"
	"image/color"
	"image/draw"
	"image/gif"
	"image/jpeg"
	"image/png"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/testkit/expecttest"
	"github.com/agent-spaces/spaces/internal/tool"
	"github.com/agent-spaces/spaces/protocol"
)

func encodePNG(t *testing.T, picture image.Image) []byte {
	t.Helper()
	var encoded bytes.Buffer
	expecttest.Must(t, (&png.Encoder{CompressionLevel: png.BestSpeed}).Encode(&encoded, picture))
	return encoded.Bytes()
}

func noise(side int) image.Image {
	picture := image.NewNRGBA(image.Rect(0, 0, side, side))
	_, _ = rand.NewChaCha8([32]byte{}).Read(picture.Pix)
	return picture
}

func (m model) upload(path string, data []byte) {
	m.Helper()
	_, err := m.runner.Space.Run(m.Context(), protocol.Message{Operations: []protocol.Operation{{
		Type: protocol.OpCreateFile, Path: path, Encoding: protocol.Base64,
		Content: base64.StdEncoding.EncodeToString(data),
	}}}, space.Observer{})
	expecttest.Must(m.T, err)
}

// fitted checks that a result is within the limits, and returns its images.
func (m model) fitted(result tool.Result, count int) (pictures []image.Image) {
	m.Helper()
	if encoded, _ := json.Marshal(result); len(encoded) > 1_000_000 || len(result.Images) != count {
		m.Fatalf("%d images in %d bytes: %s", len(result.Images), len(encoded), result.Text)
	}
	for _, each := range result.Images {
		picture, format, err := image.Decode(bytes.NewReader(each.Data))
		if err != nil || each.MIMEType != "image/"+format || max(picture.Bounds().Dx(), picture.Bounds().Dy()) > 8000 {
			m.Fatalf("an image of type %s is a %s: %v", each.MIMEType, format, err)
		}
		pictures = append(pictures, picture)
	}
	return pictures
}

func TestImagesFitWhatProvidersAndHostsTake(t *testing.T) {
	m := newModel(t)
	wide := image.NewNRGBA(image.Rect(0, 0, 9000, 300))
	for x := range 4500 {
		for y := range 300 {
			wide.SetNRGBA(x, y, color.NRGBA{R: 255, A: 255})
		}
	}
	small := encodePNG(t, noise(20))
	bomb := slices.Clone(small)
	copy(bomb[16:], []byte{0, 1, 0, 0, 0, 1, 0, 0})
	binary.BigEndian.PutUint32(bomb[29:], crc32.ChecksumIEEE(bomb[12:29]))
	var photo, framed bytes.Buffer
	palette := color.Palette{color.Black, color.White}
	expecttest.Must(t, jpeg.Encode(&photo, image.NewGray(image.Rect(0, 0, 4000, 4000)), nil), gif.EncodeAll(&framed, &gif.GIF{
		Image: []*image.Paletted{image.NewPaletted(image.Rect(0, 0, 2, 2), palette)}, Delay: []int{0},
		Config: image.Config{Width: 9000, Height: 2},
	}))
	for name, data := range map[string][]byte{
		"photo.jpg": append(photo.Bytes(), 0xff, 0xc2), "framed.gif": framed.Bytes(),
		"progressive.jpg": bytes.Replace(photo.Bytes(), []byte{0xff, 0xc0}, []byte{0xff, 0xc2}, 1),
		"wide.png":        encodePNG(t, wide), "heavy.png": encodePNG(t, noise(1150)), "medium.png": encodePNG(t, noise(400)),
		"small": small, "bomb.png": bomb, "cut.png": small[:len(small)/2], "text.png": []byte("not found"),
	} {
		m.upload(name, data)
	}

	scaled := m.fitted(m.sees("read_file", args{"path": "wide.png"}, "scaled from 9000x300 to 8000x267"), 1)[0]
	if left, right := scaled.At(3900, 9), scaled.At(4100, 9); left != (color.RGBA{255, 0, 0, 255}) ||
		right != (color.RGBA{255, 255, 255, 255}) {
		t.Errorf("red and transparent became %v and %v", left, right)
	}
	m.fitted(m.sees("read_file", args{"path": "heavy.png"}, "to fit]"), 1)
	m.fitted(m.sees("read_file", args{"path": "framed.gif"}, "to fit]"), 1)
	m.gets("read_file", args{"path": "photo.jpg"}, "[an image]")
	if got := m.call("read_file", args{"path": "small"}); got.Text != "[an image]" || !bytes.Equal(got.Images[0].Data, small) {
		t.Errorf("an image that fits was changed: %s", got.Text)
	}
	for path, want := range map[string]string{
		"bomb.png": "65536x65536 pixels are too many", "cut.png": "damaged", "text.png": "not the image",
		"progressive.jpg": "pixels are too many",
	} {
		if got := m.sees("read_file", args{"path": path}, want); !got.Failed || len(got.Images) > 0 {
			t.Errorf("%s: got %d images, failed %t", path, len(got.Images), got.Failed)
		}
	}

	m.fitted(m.sees("execute_python", args{"code": `
class P:
  def __init__(self, path): self.path = path
  def _repr_png_(self): return open(self.path, 'rb').read()
print('<' * 30000)
for path in ['heavy.png', 'small', 'cut.png'] + ['medium.png'] * 4: display(P(path))
`}, "[image 1 was scaled", "[image 3 is not shown"), 6)
}

func fit(t *testing.T, mimeType string, data []byte) (image.Image, tool.Result) {
	t.Helper()
	result := tool.Runner{MaxText: 1000}.FitImages(t.Context(),
		tool.Result{Images: []tool.Image{{MIMEType: mimeType, Data: data}}})
	return model{T: t}.fitted(result, 1)[0], result
}

func TestAPhotoReachesAModelUpright(t *testing.T) {
	// Only the block at the stored picture's top left is white.
	stored := image.NewGray(image.Rect(0, 0, 32, 16))
	draw.Draw(stored, image.Rect(0, 0, 8, 8), image.White, image.Point{}, draw.Src)
	var plain bytes.Buffer
	expecttest.Must(t, jpeg.Encode(&plain, stored, nil))
	withEXIF := func(tiff string) []byte {
		return slices.Concat([]byte{0xff, 0xd8, 0xff, 0xe1, 0, byte(8 + len(tiff))}, []byte("Exif\x00\x00"+tiff),
			plain.Bytes()[2:])
	}
	for orientation, white := range map[rune]image.Point{
		1: {0, 0}, 2: {31, 0}, 3: {31, 15}, 4: {0, 15}, 5: {0, 0}, 6: {15, 0}, 7: {15, 31}, 8: {0, 31}, 9: {0, 0},
	} {
		for _, tiff := range []string{
			"MM\x00*\x00\x00\x00\x08\x00\x01\x01\x12\x00\x03\x00\x00\x00\x01\x00" + string(orientation) + "\x00\x00",
			"II*\x00\x08\x00\x00\x00\x01\x00\x12\x01\x03\x00\x01\x00\x00\x00" + string(orientation) + "\x00\x00\x00",
		} {
			shown, _ := fit(t, "image/jpeg", withEXIF(tiff))
			red, _, _, _ := shown.At(white.X, white.Y).RGBA()
			if red < 0xc000 || (shown.Bounds().Dx() == 16) != (orientation >= 5 && orientation <= 8) {
				t.Errorf("orientation %d: %v, with %#x at %v", orientation, shown.Bounds(), red, white)
			}
		}
	}
	for _, damaged := range []string{"", "MM\x00*\xff\xff\xff\xff", "II*\x00\x08\x00\x00\x00\xff\xff"} {
		fit(t, "image/jpeg", withEXIF(damaged))
	}
}

func TestASmallImageThatAProviderRefusesIsConverted(t *testing.T) {
	var animated bytes.Buffer
	frame := image.NewPaletted(image.Rect(0, 0, 2, 2), color.Palette{color.Black})
	expecttest.Must(t, gif.EncodeAll(&animated, &gif.GIF{Image: []*image.Paletted{frame, frame}, Delay: []int{1, 1}}))
	if _, result := fit(t, "image/gif", animated.Bytes()); result.Images[0].MIMEType != "image/png" {
		t.Errorf("a GIF became %s", result.Images[0].MIMEType)
	}
	flat := encodePNG(t, image.NewGray(image.Rect(0, 0, 5500, 5500)))
	if shown, _ := fit(t, "image/png", flat); shown.Bounds().Dx() != 2000 {
		t.Errorf("30 million pixels became %v", shown.Bounds())
	}
}
