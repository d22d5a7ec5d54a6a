package store

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/image/imagetest"
)

// answerAll dials nothing.
type answerAll struct{}

func (answerAll) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
}

func TestPlainHTTPStaysOnThisMachine(t *testing.T) {
	for url, allowed := range map[string]bool{
		"https://registry.test": true, "http://127.0.0.1:5000": true, "http://[::1]:5000": true, "http://localhost:5000": true,
		"http://registry.test": false, "http://192.168.0.2:5000": false, "http://localhost.test": false,
	} {
		response, err := encrypted{answerAll{}}.RoundTrip(httptest.NewRequest(http.MethodGet, url, nil))
		require.Equal(t, allowed, err == nil, url)
		if err == nil {
			require.NoError(t, response.Body.Close())
		}
	}
}

func TestAReferenceHasOneSpelling(t *testing.T) {
	directory := t.TempDir()
	t.Chdir(directory)
	t.Setenv("HOME", "/home/ann")
	for text, want := range map[string]string{
		"debian": "docker.io/library/debian:latest", "docker://docker.io/library/debian:12": "docker.io/library/debian:12",
		"localhost:5000/a/b": "localhost:5000/a/b:latest", "docker-daemon:mine:1": "docker-daemon:mine:1",
		"oci:.:tag": "oci:" + directory + ":tag", "tar:~/root.tar": "tar:/home/ann/root.tar",
		"": "", "Debian": "", "tar:": "", "/root.tar": "", "docker-daemon:--help": "",
	} {
		r, err := Parse(text)
		if want == "" {
			require.Error(t, err, text)
			continue
		}
		require.NoError(t, err, text)
		require.Equal(t, want, r.String())
		again, err := Parse(want)
		require.NoError(t, err)
		require.Equal(t, r, again)
	}
}

func TestAnImageIsPinnedOnlyWhereItsAskerMayPullIt(t *testing.T) {
	image, repository := imagetest.Image(t, imagetest.Config{}), imagetest.Registry(t)+"/tool"
	digest, err := image.Digest()
	require.NoError(t, err)
	want := repository + "@" + digest.String()
	for _, location := range []string{imagetest.Push(t, repository+":1", image), want} {
		pinned, err := Reference{Location: location}.Pin(t.Context())
		require.NoError(t, err)
		require.Equal(t, want, pinned)
	}
	_, err = Reference{Kind: Anonymous, Location: want}.Pin(t.Context())
	require.ErrorContains(t, err, errNotPublic.Error())
}
