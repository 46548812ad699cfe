package rest_test

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/protocol"
)

const (
	rawBytes = "application/octet-stream"
	archive  = "application/x-tar"
)

func pack(name, content string) string {
	var out bytes.Buffer
	writer := tar.NewWriter(&out)
	_ = writer.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))})
	_, _ = io.WriteString(writer, content)
	_ = writer.Close()
	return out.String()
}

func unpack(t *testing.T, packed, name string) string {
	for reader := tar.NewReader(strings.NewReader(packed)); ; {
		header, err := reader.Next()
		if err != nil {
			t.Fatalf("no %s in the archive: %v", name, err)
		}
		if header.Name == name {
			content, _ := io.ReadAll(reader)
			return string(content)
		}
	}
}

func TestEveryRouteCarriesTheSameBytes(t *testing.T) {
	u := start(t)
	space := u.newSpace()
	noise := make([]byte, 50<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	everyByte := make([]byte, 256)
	for i := range everyByte {
		everyByte[i] = byte(i)
	}
	for _, data := range [][]byte{{}, everyByte, noise[:200<<10], noise} {
		content, encoded := string(data), base64.StdEncoding.EncodeToString(data)
		dir := fmt.Sprintf("%s/files/%d/", space, len(data))
		written := u.expect(200, "PUT "+dir+"raw", content, "Content-Type", rawBytes)
		if size := parse[protocol.File](u, written.Data).Size; size != int64(len(data)) {
			t.Errorf("wrote %d of %d bytes", size, len(data))
		}
		u.expect(200, "PUT "+dir, pack("tar", content), "Content-Type", archive)
		got := map[string]string{
			"raw": u.expect(200, "GET "+dir+"tar", "", "Accept", rawBytes).text,
			"tar": unpack(t, u.expect(200, "GET "+dir, "", "Accept", archive).text, "raw"),
		}
		body := `{"encoding":"base64","content":"` + encoded + `"}`
		if len(body) > protocol.MaxMessageBytes {
			u.refused(protocol.CodeTooLarge, rawBytes, "PUT "+dir+"json", body)
		} else {
			u.expect(200, "PUT "+dir+"json", body)
			path := fmt.Sprint(len(data), "/operation")
			run := u.run(space,
				protocol.Operation{
					Type: protocol.OpCreateFile, Path: path, Content: encoded, Encoding: protocol.Base64,
				},
				protocol.Operation{
					Type: protocol.OpReadFile, Path: fmt.Sprint(len(data), "/json"), Encoding: protocol.Base64,
				})
			file := parse[protocol.File](u, u.expect(200, "GET "+dir+"operation?encoding=base64", "").Data)
			if !run.Succeeded() || run.Events[1].Content != encoded || file.Content != encoded {
				t.Errorf("%d bytes changed in JSON", len(data))
			}
		}
		for route, text := range got {
			if text != content {
				t.Errorf("%d bytes came back by %s as %d others", len(data), route, len(text))
			}
		}
		sums := u.run(space, shell(fmt.Sprintf("sha256sum %d/* | cut -c-64 | uniq", len(data)))).Events[0].Stdout
		if want := fmt.Sprintf("%x\n", sha256.Sum256(data)); sums != want {
			t.Errorf("inside the space, %d bytes hash to %s", len(data), sums)
		}
	}
	u.refused(protocol.CodeValidation, "base64", "GET "+space+"/files/256/raw", "")
}

func TestOddNamesWorkHoweverTheyAreEscaped(t *testing.T) {
	u := start(t)
	files := u.newSpace() + "/files"
	for _, name := range []string{"-表 #1+50%?.txt", "%2F", "..a", `a\b`, "{id}"} {
		whole, inParts := files+"/"+url.PathEscape("a b/"+name), files+"/a%20b/"+url.PathEscape(name)
		u.expect(200, "PUT "+whole, `{"content":"日"}`)
		file := parse[protocol.File](u, u.expect(200, "GET "+inParts, "").Data)
		if file.Content != "日" || file.Size != 3 {
			t.Errorf("%s: got %+v", name, file)
		}
		for _, root := range []string{
			files, files + "/", files + "/.", files + "//workspace", files + "/%2Fworkspace",
		} {
			listing := parse[protocol.Directory](u, u.expect(200, "GET "+root+"?recursive=true", "").Data).Files
			if len(listing) != 2 || listing[1].Name != name {
				t.Fatalf("%s in %s: got %+v", name, root, listing)
			}
			u.expect(200, "GET "+files+"/"+url.PathEscape(listing[1].Path), "")
		}
		u.expect(200, "DELETE "+whole, "")
		u.refused(protocol.CodeFileNotFound, "", "GET "+inParts, "")
	}
}

func TestAPathThatClimbsNamesAFileAndIsNeverRedirected(t *testing.T) {
	u := start(t)
	space := u.newSpace()
	for _, path := range []string{"../runs", "a/../../../runs", "%2E%2E%2Fruns"} {
		u.refused(protocol.CodeFileNotFound, `"/runs"`, "GET "+space+"/files/"+path, "")
	}
	u.refused(protocol.CodeValidation, "cannot be deleted", "DELETE "+space+"/files/..", "")
	for _, method := range []string{"GET", "PUT", "DELETE"} {
		u.refused(protocol.CodeValidation, "path", method+" "+space+"/files/a%00b", `{"content":""}`)
	}
	u.expect(200, "GET "+space, "")
}

func TestADirectoryGoesOnlyWhenAskedRecursively(t *testing.T) {
	u := start(t)
	dir := u.newSpace() + "/files/~/dir"
	u.expect(200, "PUT "+dir+"/a", `{"content":""}`)
	u.refused(protocol.CodeValidation, "content", "PUT "+dir+"/a", `{}`)
	u.refused(protocol.CodeValidation, rawBytes, "PUT "+dir+"/a", `plain text`)
	u.refused(protocol.CodeConflict, "?recursive=true", "DELETE "+dir, "")
	u.expect(200, "DELETE "+dir+"?recursive=true", "")
	for _, accept := range []string{"*/*", rawBytes, archive} {
		u.refused(protocol.CodeFileNotFound, "dir", "GET "+dir, "", "Accept", accept)
	}
}

func TestADownloadThatFailsMidwayDoesNotLookWhole(t *testing.T) {
	u := start(t)
	for path, accept := range map[string]string{"/files/big": rawBytes, "/files": archive} {
		space := u.newSpace()
		u.run(space, shell("truncate -s 256M big"))
		response := u.open("GET "+space+path, "", "Accept", accept)
		u.expect(200, "DELETE "+space, "")
		if n, err := io.Copy(io.Discard, response.Body); response.StatusCode != http.StatusOK || err == nil {
			t.Errorf("%s: %s ended well after %d bytes", accept, response.Status, n)
		}
		response.Body.Close()
	}
}

func TestAnUploadThatStallsLeavesTheOldFile(t *testing.T) {
	u := start(t, impatient())
	file := u.newSpace() + "/files/a"
	u.expect(200, "PUT "+file, `{"content":"old"}`)
	status := u.byHand("PUT "+file, "Content-Type: "+rawBytes+"\r\nContent-Length: 10\r\n\r\nhalf")
	if got := u.expect(200, "GET "+file, "", "Accept", rawBytes).text; status != 400 || got != "old" {
		t.Errorf("got %d, and the file holds %q", status, got)
	}
}
