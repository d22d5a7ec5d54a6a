// Package ca holds the roots that the gateway trusts, and the authority that
// one Session trusts.
package ca

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"sync"
	"time"
)

const (
	maxLeaves     = 256
	maxCommonName = 64
	clockSlack    = time.Hour
	leafLife      = 30 * 24 * time.Hour
	rootLife      = 10 * 365 * 24 * time.Hour
)

// An Authority issues certificates to intercepted hosts. Its key never leaves memory.
type Authority struct {
	key  *ecdsa.PrivateKey
	root *x509.Certificate

	mu     sync.Mutex
	leaves map[string]*tls.Certificate
}

// New returns an authority with a fresh key.
func New() (*Authority, error) {
	root, key, err := issue(&x509.Certificate{
		Subject:        pkix.Name{CommonName: "a13n-envd Session " + rand.Text()[:8]},
		NotAfter:       time.Now().Add(rootLife),
		KeyUsage:       x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
		IsCA:           true,
		MaxPathLenZero: true,
	}, nil)
	if err != nil {
		return nil, err
	}
	return &Authority{key: key, root: root, leaves: map[string]*tls.Certificate{}}, nil
}

// Key returns the authority's key in PKCS #8, for Load.
func (a *Authority) Key() ([]byte, error) { return x509.MarshalPKCS8PrivateKey(a.key) }

// Load returns the authority that has this DER and this Key.
func Load(certificate, key []byte) (*Authority, error) {
	root, rootErr := x509.ParseCertificate(certificate)
	parsed, keyErr := x509.ParsePKCS8PrivateKey(key)
	if err := cmp.Or(rootErr, keyErr); err != nil {
		return nil, err
	}
	signer, ok := parsed.(*ecdsa.PrivateKey)
	if !ok {
		return nil, errors.New("the key is not for ECDSA")
	}
	return &Authority{key: signer, root: root, leaves: map[string]*tls.Certificate{}}, nil
}

// PEM returns the authority's own certificate.
func (a *Authority) PEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: certificateBlock, Bytes: a.root.Raw})
}

// DER returns the same in binary.
func (a *Authority) DER() []byte { return a.root.Raw }

// Certificate returns a server's certificate for name.
func (a *Authority) Certificate(name string) (*tls.Certificate, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if known := a.leaves[name]; known != nil && time.Until(known.Leaf.NotAfter) > leafLife/2 {
		return known, nil
	}
	leaf, key, err := issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: name[:min(len(name), maxCommonName)]},
		DNSNames:    []string{name},
		NotAfter:    time.Now().Add(leafLife),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		// Strict verifiers want key identifiers; crypto/x509 adds all but this one.
		SubjectKeyId: []byte(rand.Text()[:20]),
	}, a)
	if err != nil {
		return nil, err
	}
	if len(a.leaves) >= maxLeaves {
		clear(a.leaves)
	}
	a.leaves[name] = &tls.Certificate{Certificate: [][]byte{leaf.Raw}, PrivateKey: key, Leaf: leaf}
	return a.leaves[name], nil
}

// issue gives template a new key and signs it, by that key if issuer is nil.
func issue(template *x509.Certificate, issuer *Authority) (*x509.Certificate, *ecdsa.PrivateKey, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	if issuer == nil {
		issuer = &Authority{key: key, root: template}
	}
	template.NotBefore = time.Now().Add(-clockSlack)
	template.BasicConstraintsValid = true
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.root, key.Public(), issuer.key)
	if err != nil {
		return nil, nil, err
	}
	certificate, err := x509.ParseCertificate(der)
	return certificate, key, err
}
