package ca

import (
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"a13n-sandbox/proto/usertext"
)

const certificateBlock = "CERTIFICATE"

// Roots are the machine's trust roots as they were at one moment. They are
// parsed when first used.
type Roots struct {
	// PEM and DER return the certificates, which the caller must not change.
	PEM  func() []byte
	DER  func() [][]byte
	Pool func() *x509.CertPool
}

// ReadRoots takes the values of SSL_CERT_FILE and SSL_CERT_DIR. Without a file
// it reads the distribution's bundle, if there is one.
func ReadRoots(file, directories string) (*Roots, error) {
	text, err := readBundle(file)
	if err != nil {
		return nil, fmt.Errorf("SSL_CERT_FILE: %w", err)
	}
	for _, directory := range filepath.SplitList(directories) {
		// As for OpenSSL, a missing directory or a dangling link adds nothing.
		entries, _ := os.ReadDir(directory)
		for _, entry := range entries {
			if more, err := usertext.ReadFile(filepath.Join(directory, entry.Name())); err == nil {
				text = append(append(text, '\n'), more...)
			}
		}
	}
	return RootsIn(text), nil
}

// RootsIn returns the certificates of a text in PEM form.
func RootsIn(text []byte) *Roots {
	found := sync.OnceValues(func() ([]byte, [][]byte) { return certificatesIn(text) })
	roots := &Roots{
		PEM: func() []byte { bundle, _ := found(); return bundle },
		DER: func() [][]byte { _, each := found(); return each },
	}
	roots.Pool = sync.OnceValue(func() *x509.CertPool {
		pool := x509.NewCertPool()
		pool.AppendCertsFromPEM(roots.PEM())
		return pool
	})
	return roots
}

func readBundle(file string) ([]byte, error) {
	if file != "" {
		text, err := usertext.ReadFile(file)
		if err == nil && !holdsCertificate(text) {
			err = fmt.Errorf("%s holds no certificate in PEM form: name another file, or unset the variable", file)
		}
		return text, err
	}
	for _, usual := range []string{
		"/etc/ssl/certs/ca-certificates.crt", // Debian, Alpine, Arch
		"/etc/pki/tls/certs/ca-bundle.crt",   // Fedora, RHEL
		"/etc/ssl/ca-bundle.pem",             // SUSE
		"/etc/ssl/cert.pem",
	} {
		if text, err := os.ReadFile(usual); err == nil {
			return text, nil
		}
	}
	return nil, nil
}

// holdsCertificate stops at the first, so that start-up does not parse a whole bundle.
func holdsCertificate(text []byte) bool {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if _, err := x509.ParseCertificate(block.Bytes); err == nil && block.Type == certificateBlock {
			return true
		}
	}
	return false
}

// certificatesIn keeps each certificate once and nothing else: commands read
// the result, and a key may have shared a file or directory with them.
func certificatesIn(text []byte) (_ []byte, each [][]byte) {
	bundle, seen := bytes.NewBuffer(make([]byte, 0, len(text))), map[[sha256.Size]byte]bool{}
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if sum := sha256.Sum256(block.Bytes); block.Type == certificateBlock && !seen[sum] {
			seen[sum], each = true, append(each, block.Bytes)
			_ = pem.Encode(bundle, block) // it writes nothing of a block that it refuses
		}
	}
	return bundle.Bytes(), each
}
