package egress

import (
	"errors"
	"math"

	"google.golang.org/protobuf/types/known/timestamppb"

	"a13n-sandbox/egress/internal/policy"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// maxReason bounds the text that the caller of egress.ask puts before an approver.
const maxReason = 4 << 10

// CheckQuestion takes one from a Host or a gateway. It returns a copy with the host's name in its normal form, or invalid_params.
func CheckQuestion(asked *eipv1.HostQuestion) (*eipv1.HostQuestion, error) {
	name, ok := policy.Normalize(asked.GetHost())
	if !ok || asked.GetPort() > math.MaxUint16 {
		return nil, wire.Errorf(eipv1.ErrorType_INVALID_PARAMS, "egress.ask takes one host name, and a port up to 65535: no address, wildcard or URL")
	}
	if len(asked.GetReason()) > maxReason {
		return nil, wire.Errorf(eipv1.ErrorType_INVALID_PARAMS, "the reason has more than %d bytes", maxReason)
	}
	return &eipv1.HostQuestion{Host: name, Port: asked.GetPort(), Reason: asked.GetReason()}, nil
}

// CheckDecision takes one from a gateway. It returns a copy that has the time of this call, and only what a gateway may say.
// The caller checks the approver.
func CheckDecision(d *eipv1.EgressDecision) (*eipv1.EgressDecision, error) {
	if d.GetProtocol() < eipv1.EgressProtocol_DNS || d.GetProtocol() > eipv1.EgressProtocol_HTTP || d.GetPort() > math.MaxUint16 || d.GetHost() == "" {
		return nil, errors.New("a decision has no valid protocol, host or port")
	}
	for _, text := range []string{d.GetHost(), d.GetRule(), d.GetRequest()} {
		if policy.Printable(text) != text {
			return nil, errors.New("a decision has a text that is too long, or not printable")
		}
	}
	return &eipv1.EgressDecision{
		Time: timestamppb.Now(), Protocol: d.GetProtocol(), Host: d.GetHost(), Port: d.GetPort(),
		Allowed: d.GetAllowed(), Rule: d.GetRule(), Request: d.GetRequest(), Approver: d.GetApprover(),
	}, nil
}
