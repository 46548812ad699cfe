package tool_test

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"hash/crc32"
	"image"
	"image/color"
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
