package guest

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/cmd/a13n-sandbox/internal/apiserver/connect"
)

const boundary = "a-boundary"

func part(field, name, content string) string {
	return "--" + boundary + "\r\nContent-Disposition: form-data; name=" + field + `; filename="` + name + "\"\r\n\r\n" + content + "\r\n"
}

const lastBoundary = "--" + boundary + "--\r\n"

func filesIn(body string) (files [][2]string, _ error) {
	r := httptest.NewRequest(http.MethodPost, "/files", strings.NewReader(body))
	r.Header.Set("Content-Type", "multipart/form-data; boundary="+boundary)
	err := eachFile(r, func(name string, content io.Reader) error {
		text, _ := io.ReadAll(content) // eachFile meets the same error
		files = append(files, [2]string{name, string(text)})
		return nil
	})
	return files, err
}

func TestAPartsHeadersAreBoundedAndItsContentIsNot(t *testing.T) {
	long := strings.Repeat("x", 2*maxPartHeaderBytes)
	files, err := filesIn(part("other", "", long) + part("file", "/a/b", long) + part("file", "c", "") + lastBoundary)
	require.NoError(t, err)
	require.Equal(t, [][2]string{{"/a/b", long}, {"c", ""}}, files)
	_, err = filesIn(part("file", long, "") + lastBoundary)
	require.ErrorContains(t, err, "the headers of a part are at most")
}

func FuzzUpload(f *testing.F) {
	f.Add(part("file", "a", "text")+lastBoundary, "/tmp/a")
	f.Add(part("file", "a", "cut short"), "")
	f.Fuzz(func(t *testing.T, text, name string) {
		if _, err := filesIn(text); err != nil {
			var failure *connect.Error
			require.ErrorAs(t, err, &failure)
			require.Equal(t, connect.InvalidArgument, failure.Code)
		}
		name = "/folder/" + url.PathEscape(name[:min(len(name), 1000)])
		text = strings.ReplaceAll(text, boundary, "!")
		files, err := filesIn(part("file", name, text) + lastBoundary)
		require.NoError(t, err)
		require.Equal(t, [][2]string{{name, text}}, files)
	})
}
