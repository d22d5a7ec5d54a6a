package audit

import (
	"fmt"
	"net"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// An Outcome is a fixed word and, after a colon, its cause. It never quotes an
// error's message, which may quote the request.
type Outcome string

const succeeded Outcome = "succeeded"

// Refused is the Outcome of a request that did not run.
func Refused(why string) Outcome { return Outcome("refused: " + why) }

// Rejected is Refused for the error with which a request was turned away.
func Rejected(err error) Outcome { return Refused(word(wire.AsError(err).GetData().GetErrorType())) }

// Replayed marks the Outcome of an earlier try, with which a retry was answered.
func Replayed(first Outcome) Outcome { return "replayed: " + first }

func contained(by string) Outcome { return Outcome("contained: " + by) }

func failed(why string) Outcome { return Outcome("failed: " + why) }

func word(value fmt.Stringer) string { return strings.ToLower(value.String()) }

// Outcome says how a call that ran in this View ended.
func (v *View) Outcome(params, result proto.Message, err error) Outcome {
	if err == nil {
		if ran, ok := result.(*eipv1.ShellExecResult); ok {
			return endOf(ran.GetStatus())
		}
		return succeeded
	}
	failure := wire.AsError(err)
	if limit := limitOf(failure.GetData().GetProcessStatus()); limit != "" {
		return contained(limit)
	}
	if by := v.obstacle(pathsOf(params), failure); by != "" {
		return contained(by)
	}
	return failed(word(failure.GetData().GetErrorType()))
}

// endOf says how a command ended.
func endOf(status *eipv1.ProcessStatus) Outcome {
	switch limit := limitOf(status); {
	case limit != "":
		return contained(limit)
	case status.GetTerminationReason() != eipv1.TerminationReason_EXIT:
		return failed(word(status.GetTerminationReason()))
	case status.GetExitCode() != 0:
		return failed(fmt.Sprint("exit ", status.GetExitCode()))
	default:
		return succeeded
	}
}

// limitOf names the limit that stopped a command, if one did.
func limitOf(status *eipv1.ProcessStatus) string {
	switch {
	case status.GetLimit() != eipv1.Limit_UNSPECIFIED:
		return word(status.GetLimit()) + " limit"
	case status.GetTerminationReason() == eipv1.TerminationReason_OUTPUT_LIMIT:
		return word(eipv1.Limit_OUTPUT) + " limit"
	default:
		return ""
	}
}

// Egress returns the Record of a gateway's decision. The caller fills in the principal and the Session.
func Egress(decision *eipv1.EgressDecision) Record {
	r := Record{Action: "egress." + word(decision.GetProtocol()), Target: decision.GetHost(), Result: Denied, Outcome: contained(decision.GetRule())}
	if port := decision.GetPort(); port != 0 {
		r.Target = net.JoinHostPort(r.Target, strconv.Itoa(int(port)))
	}
	if decision.GetAllowed() {
		r.Result, r.Outcome = Allowed, Outcome("passed: "+decision.GetRule())
	}
	if r.Approver = Principal(decision.GetApprover()); r.Approver != "" && decision.GetAllowed() {
		r.Result = Approved
	}
	if request := decision.GetRequest(); request != "" {
		r.Target += " " + request
	}
	return r
}
