package audit

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

// Target says what a call acted on, and the handle by which later calls will name
// that. It picks only fields that are known to be names: arguments, scripts,
// patterns, variables and data can all hold secrets. params and result may be nil.
func Target(params, result proto.Message) string {
	target := subjectOf(params)
	if _, runs := params.(commandParams); runs && result == nil {
		return firstWord(target)
	}
	switch result := result.(type) {
	case *eipv1.ProcessStartResult:
		return as(target, result.GetProcess().GetHandle())
	case *eipv1.FileOpenReaderResult:
		return as(target, result.GetReader())
	case *eipv1.FileOpenWriterResult:
		return as(target, result.GetWriter())
	case *eipv1.FileCommitWriterResult:
		return as(result.GetInfo().GetPath(), target)
	case interface{ GetStream() *eipv1.Stream }:
		return as(target, cmp.Or(result.GetStream().GetReader(), result.GetStream().GetWriter()))
	case *eipv1.SessionOpenResult:
		return strings.TrimSpace(result.GetSession().GetWorkingDirectory() + " " + hostsOf(result.GetSession().GetEgress()))
	case *eipv1.SessionAsUserResult:
		account := result.GetSession().GetBoundary().GetIdentity()
		return as(target, fmt.Sprintf("%d:%d", account.GetUid(), account.GetGid()))
	case *eipv1.EgressUpdateResult:
		return hostsOf(result.GetEgress())
	default:
		return target
	}
}

type commandParams interface{ GetRequest() *eipv1.CommandRequest }

// firstWord is for a program that may not exist. A common mistake is to give a
// whole command line as its name, with arguments and variables.
func firstWord(program string) string {
	if end := strings.IndexAny(program, " \t\r\n="); end >= 0 {
		return program[:end] + "…"
	}
	return program
}

func as(name, handle string) string {
	if name == "" || handle == "" {
		return name + handle
	}
	return name + " as " + handle
}

func subjectOf(params proto.Message) string {
	switch params := params.(type) {
	case commandParams:
		return programOf(params.GetRequest().GetCommand())
	case *eipv1.SessionOpenParams:
		asked := params.GetConfiguration()
		return strings.TrimSpace(asked.GetWorkingDirectory() + " " + hostsOf(asked.GetEgress()))
	case *eipv1.SessionFindParams:
		return cmp.Or(params.GetSessionId(), params.GetName())
	case *eipv1.SessionAsUserParams:
		return params.GetUser() + " in " + params.GetName()
	case *eipv1.EgressUpdateParams:
		return hostsOf(params)
	case *eipv1.EgressAskParams:
		return strings.TrimPrefix(listHosts([]string{params.GetQuestion().GetHost()}), "hosts=")
	case *eipv1.ApprovalAnswerParams:
		if params.GetApproved() {
			return "yes to " + params.GetId()
		}
		return "no to " + params.GetId()
	case *eipv1.OperationCancelParams:
		return params.GetTargetOperationId()
	case *eipv1.ReceiptGetParams:
		return params.GetOperationId()
	case *eipv1.PortDialParams:
		return fmt.Sprint(strings.TrimPrefix(listHosts([]string{params.GetHost()}), "hosts="), " port ", params.GetPort())
	case *eipv1.PortListenParams:
		return cmp.Or(params.GetPath(), fmt.Sprint("port ", params.GetPort()))
	case *eipv1.PortConnectParams:
		return fmt.Sprint("port ", params.GetPort())
	case interface{ GetTarget() *eipv1.PortTarget }:
		return fmt.Sprint("port ", params.GetTarget().GetPort())
	case interface{ GetHandle() string }:
		return params.GetHandle()
	case interface{ GetReference() string }:
		return params.GetReference()
	case interface{ GetReader() string }:
		return params.GetReader()
	case interface{ GetWriter() string }:
		return params.GetWriter()
	}
	paths := pathsOf(params)
	if len(paths) == 2 {
		// A long source must not push the destination out of the line.
		const arrow = " -> "
		const each = (maxTargetBytes - len(arrow)) / 2
		return shorten(paths[0], each) + arrow + shorten(paths[1], each)
	}
	return strings.Join(paths, "")
}

// pathsOf returns the paths that a file call names.
func pathsOf(params proto.Message) []string {
	switch params := params.(type) {
	case interface{ GetPath() string }:
		return []string{params.GetPath()}
	case interface{ GetRoot() string }:
		return []string{params.GetRoot()}
	case interface {
		GetSource() string
		GetDestination() string
	}:
		return []string{params.GetSource(), params.GetDestination()}
	default:
		return nil
	}
}

func programOf(command *eipv1.Command) string {
	if shell := command.GetShell(); shell != nil {
		return "shell:" + shell.GetProfileId()
	}
	executable := command.GetArgv().GetExecutableSpec()
	return cmp.Or(executable.GetPath(), executable.GetName())
}

// A policy is any message that says where a Session may connect, in any dialect.
type policy interface {
	GetDestinations() *eipv1.EgressDestinations
	GetAllowHosts() *eipv1.AllowHosts
	GetExtraRules() *eipv1.EgressRules
}

func hostsOf(p policy) string {
	rules := p.GetExtraRules()
	var timed, ruled []string
	for _, host := range rules.GetTimedHosts() {
		timed = append(timed, host.GetHost())
	}
	for _, rule := range rules.GetRequests() {
		ruled = append(ruled, rule.GetHost())
	}
	text := destinationsOf(p)
	for _, list := range []struct {
		kind  string
		hosts []string
	}{{"private", rules.GetPrivateHosts()}, {"denied", rules.GetDeniedHosts()}, {"timed", timed}, {"request", slices.Compact(ruled)}} {
		if len(list.hosts) > 0 {
			text += " " + list.kind + "_" + listHosts(list.hosts)
		}
	}
	return strings.TrimSpace(text)
}

func destinationsOf(p policy) string {
	switch listed := p.GetDestinations().GetAllowlist(); {
	case listed != nil:
		return listHosts(listed.GetHosts())
	case p.GetAllowHosts() != nil:
		return listHosts(p.GetAllowHosts().GetHosts())
	case p.GetDestinations().GetPublic() != nil:
		return "hosts=*"
	default:
		return ""
	}
}

// listHosts leaves out a URL that was given for a host, since it can hold a password or a token.
func listHosts(hosts []string) string {
	hosts = slices.Clone(hosts)
	for i, host := range hosts {
		if _, err := netip.ParsePrefix(host); err != nil && strings.ContainsAny(host, "@/?#=") {
			hosts[i] = "…"
		}
	}
	return "hosts=" + strings.Join(hosts, ",")
}
