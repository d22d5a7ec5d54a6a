package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"sync"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

const downloadsAtOnce = 3

func openRegistry(ctx context.Context, r Reference, o opening) (_ *source, err error) {
	reference, err := name.ParseReference(r.Location)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer func() {
		if err != nil {
			cancel()
		}
	}()
	image, err := remote.Image(reference, r.remoteOptions(ctx)...)
	if err != nil {
		return nil, explainRefusal(reference, err)
	}
	s, layers, err := newSource(image)
	if err != nil {
		return nil, err
	}
	s.downloads, s.stopDownloads, s.scratch = layers, cancel, o.scratch
	for _, layer := range layers {
		size, _ := layer.Size() // from the manifest, which has been read
		s.downloadBytes += size
	}
	return s, nil
}

// Pin returns NAME@DIGEST for a registry's image, as the registry has it now.
func (r Reference) Pin(ctx context.Context) (string, error) {
	reference, err := name.ParseReference(r.Location)
	if err != nil {
		return "", err
	}
	found, err := remote.Head(reference, r.remoteOptions(ctx)...)
	if err != nil {
		return "", describe(ctx, r, explainRefusal(reference, err))
	}
	repository := strings.TrimSuffix(r.Location, reference.Identifier())
	return repository[:len(repository)-1] + "@" + found.Digest.String(), nil
}

func (r Reference) remoteOptions(ctx context.Context) []remote.Option {
	logins, carrier := authn.Keychain(authn.DefaultKeychain), remote.DefaultTransport
	if r.Kind == Anonymous {
		logins, carrier = authn.NewMultiKeychain(), newPublicOnly()
	}
	return []remote.Option{
		remote.WithContext(ctx), remote.WithPlatform(machine()), remote.WithUserAgent("a13n-sandbox"),
		remote.WithAuthFromKeychain(logins), remote.WithTransport(encrypted{carrier}),
	}
}

func explainRefusal(reference name.Reference, err error) error {
	if refusal, ok := errors.AsType[*transport.Error](err); ok {
		switch refusal.StatusCode {
		case http.StatusUnauthorized, http.StatusForbidden:
			return fmt.Errorf("it does not exist, or needs `docker login %s`: %w", reference.Context().RegistryStr(), err)
		case http.StatusNotFound:
			return fmt.Errorf("the registry does not have it: %w", err)
		}
	}
	return err
}

// encrypted refuses plain HTTP beyond this machine. The library would fall back to it for any private address, and send the login.
type encrypted struct{ next http.RoundTripper }

func (e encrypted) RoundTrip(request *http.Request) (*http.Response, error) {
	host := request.URL.Hostname()
	address, _ := netip.ParseAddr(host)
	if request.URL.Scheme != "https" && !address.IsLoopback() && host != "localhost" && !strings.HasSuffix(host, ".localhost") {
		return nil, errors.New("only a registry on this machine may use plain HTTP")
	}
	return e.next.RoundTrip(request)
}

// download fetches the layers in their order, a few at once, while the first are unpacked. stop waits for that to end.
func (s *source) download(meter Meter) (layers []func() (io.ReadCloser, error), stop func()) {
	var metering sync.Mutex
	count := counter(func(bytes int) {
		metering.Lock()
		defer metering.Unlock()
		meter.Add(bytes)
	})
	fetches := make([]func() (*os.File, error), len(s.downloads))
	queue := make(chan int, len(fetches))
	for i, layer := range s.downloads {
		fetches[i] = sync.OnceValues(func() (*os.File, error) { return s.fetch(layer, count) })
		queue <- i
		layers = append(layers, func() (io.ReadCloser, error) {
			file, err := fetches[i]()
			if err != nil {
				return nil, err
			}
			layer, _, err := Decompress(file)
			return layer, err
		})
	}
	close(queue)
	var fetching sync.WaitGroup
	for range downloadsAtOnce {
		fetching.Go(func() {
			for i := range queue {
				_, _ = fetches[i]() // whoever opens the layer gets the same result
			}
		})
	}
	return layers, func() {
		s.stopDownloads()
		fetching.Wait()
		for _, fetch := range fetches {
			if file, err := fetch(); err == nil {
				_ = file.Close()
			}
		}
	}
}

// fetch fails unless the layer has the size and the digest that the manifest gives.
func (s *source) fetch(layer v1.Layer, count counter) (*os.File, error) {
	body, err := layer.Compressed()
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return spoolFrom(s.scratch, io.TeeReader(body, count))
}
