// Package egress is the only way out of a controlled Session's network namespace.
package egress

import (
	"net/netip"
	"os"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

const TrustBundlePath = "/run/a13n-envd/ca.pem"

type Options struct {
	PrivateRanges []netip.Prefix
	InterceptAll  bool
}
type Service struct{}
type Gateway struct{}

func errUnbuilt() error {
	return wire.Errorf(eipv1.ErrorType_UNSUPPORTED, "this build has no egress gateway")
}

func NewService(Options, []string) (*Service, error) { return &Service{}, nil }
func (*Service) NewGateway(*eipv1.EgressPolicy, func(*eipv1.EgressDecision) error) (*Gateway, error) {
	return nil, errUnbuilt()
}
func (*Gateway) Start([]*os.File) error      { return errUnbuilt() }
func (*Gateway) Status() *eipv1.EgressStatus { return nil }
func (*Gateway) Update(*eipv1.EgressUpdateParams) (*eipv1.EgressStatus, error) {
	return nil, errUnbuilt()
}
func (*Gateway) Variables() map[string]string { return nil }
func (*Gateway) TrustBundle() []byte          { return nil }
func (*Gateway) Close() error                 { return nil }
