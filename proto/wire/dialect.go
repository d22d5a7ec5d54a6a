package wire

import (
	"fmt"
	"slices"
	"strings"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

// A Dialect is the shape that messages have on one connection. Clients reject
// fields and methods that they do not know, so each gets exactly its own.
type Dialect struct {
	Version eipv1.Version_Enum
	// Extensions adds what this daemon offers beyond EIP.
	Extensions bool
}

// Newest is the dialect that has everything.
var Newest = Dialect{Version: eipv1.Version_EIP_0_4, Extensions: true}

// ProtocolVersion returns the version as initialize and session.open spell it.
func (d Dialect) ProtocolVersion() string {
	switch d.Version {
	case eipv1.Version_EARLY_0_1, eipv1.Version_EIP_0_1:
		return "0.1"
	case eipv1.Version_EIP_0_2:
		return "0.2"
	case eipv1.Version_EIP_0_3:
		return "0.3"
	default:
		return "0.4"
	}
}

// HasOwnerEpochs reports whether Session calls carry an owner epoch. Dialects
// without one negotiate a version, and tie a Session to its carrier instead.
func (d Dialect) HasOwnerEpochs() bool { return d.Version >= eipv1.Version_EIP_0_4 }

// has reports whether something with these schema options exists in d.
func (d Dialect) has(since, until eipv1.Version_Enum, extension bool) bool {
	return d.Version >= since &&
		(until == eipv1.Version_UNSPECIFIED || d.Version <= until) &&
		(d.Extensions || !extension)
}

// Negotiate picks the newest dialect that a client offers. "0.1" names two
// shapes; shape01 pins one, and when unspecified the client's release decides.
func Negotiate(params *eipv1.InitializeParams, shape01 eipv1.Version_Enum) (Dialect, error) {
	offered := params.GetSupportedProtocolVersions()
	if len(offered) == 0 {
		return Dialect{Version: eipv1.Version_EIP_0_4, Extensions: params.GetExtensions()}, nil
	}
	if shape01 == eipv1.Version_UNSPECIFIED {
		shape01 = shapeOfRelease(params.GetClient().GetVersion())
	}
	var spoken []string
	for _, version := range []eipv1.Version_Enum{eipv1.Version_EIP_0_3, eipv1.Version_EIP_0_2, shape01} {
		d := Dialect{Version: version, Extensions: params.GetExtensions()}
		if slices.Contains(offered, d.ProtocolVersion()) {
			return d, nil
		}
		spoken = append(spoken, d.ProtocolVersion())
	}
	return Dialect{}, Errorf(eipv1.ErrorType_PROTOCOL_INCOMPATIBLE,
		"none of the offered protocol versions is spoken here: offer one of %s, or leave the list out for 0.4 and later",
		strings.Join(spoken, ", "))
}

// firstReleaseWithBoundary is the oldest published client known to require the later shape of 0.1.
var firstReleaseWithBoundary = []int{0, 0, 40}

func shapeOfRelease(release string) eipv1.Version_Enum {
	n := make([]int, 3)
	if _, err := fmt.Sscanf(release, "%d.%d.%d", &n[0], &n[1], &n[2]); err == nil && slices.Compare(n, firstReleaseWithBoundary) >= 0 {
		return eipv1.Version_EIP_0_1
	}
	return eipv1.Version_EARLY_0_1
}
