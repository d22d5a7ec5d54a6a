package target

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"a13n-sandbox/cmd/internal/envd"
	"a13n-sandbox/proto/client"
	"a13n-sandbox/proto/usertext"
)

const (
	// maxTokenFileBytes is twice a daemon's longest token.
	maxTokenFileBytes = 16 << 10
)

// A remote is a daemon that is already listening.
type remote struct {
	url, tokenFile, caFile string
	allowPlaintext         bool
}

func (r *remote) register(flags *pflag.FlagSet) {
	flags.StringVar(&r.url, "url", "", "reach a daemon that listens at this `URL`")
	flags.StringVar(&r.tokenFile, "token-file", "", "read the token for --url from this `file`, not from "+envd.TokenVariable)
	flags.StringVar(&r.caFile, "ca-file", "", "trust the PEM certificates in this `file`, besides the system's")
	flags.BoolVar(&r.allowPlaintext, "allow-plaintext", false, "let http:// and grpc:// send the token beyond loopback")
}

func (r *remote) connect(ctx context.Context, options client.Options) (_ *Target, err error) {
	endpoint := client.Endpoint{URL: r.url, Token: strings.TrimSpace(os.Getenv(envd.TokenVariable)), AllowPlaintext: r.allowPlaintext}
	if r.tokenFile != "" {
		if endpoint.Token, err = readToken(r.tokenFile); err != nil {
			return nil, fmt.Errorf("--token-file: %w", err)
		}
	}
	if r.caFile != "" {
		if endpoint.TLS, err = trusting(r.caFile); err != nil {
			return nil, fmt.Errorf("--ca-file: %w", err)
		}
	}
	device, err := client.Dial(ctx, endpoint, options)
	if err != nil {
		return nil, fmt.Errorf("--url: %w", err)
	}
	return &Target{device, device.Close}, nil
}

// readToken takes any kind of file, so that a shell's <(...) works.
func readToken(path string) (string, error) {
	file, err := os.Open(path)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return "", failure.Err // without the path, which may be the token, given by mistake
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxTokenFileBytes+1))
	switch token := strings.TrimSpace(string(usertext.Decode(content))); {
	case err != nil:
		return "", err
	case len(content) > maxTokenFileBytes:
		return "", fmt.Errorf("%s is too long to be a token", path)
	case token == "":
		return "", fmt.Errorf("%s is empty", path)
	default:
		return token, nil
	}
}

func trusting(path string) (*tls.Config, error) {
	certificates, err := usertext.ReadFile(path)
	if err != nil {
		return nil, err
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	if !roots.AppendCertsFromPEM(certificates) {
		return nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	return &tls.Config{RootCAs: roots}, nil
}
