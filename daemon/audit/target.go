package audit

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

// Target returns what a call acted on, and the handle by which later calls will name that. It uses only fields that the schema
// marks as names, since arguments, scripts, patterns, variables and data can all hold secrets. params and result may be nil.
func Target(params, result proto.Message) string {
	target := subjectOf(params, result != nil)
	switch result := result.(type) {
	case *eipv1.FileCommitWriterResult:
		return as(result.GetInfo().GetPath(), target)
	case *eipv1.SessionOpenResult:
		return strings.TrimSpace(result.GetSession().GetWorkingDirectory() + " " + hostsOf(result.GetSession().GetEgress()))
	case *eipv1.SessionAsUserResult:
		account := result.GetSession().GetBoundary().GetIdentity()
		return as(target, fmt.Sprintf("%d:%d", account.GetUid(), account.GetGid()))
	case *eipv1.EgressUpdateResult:
		return hostsOf(result.GetEgress())
	}
	for _, handle := range marked(result) {
		return as(target, handle.String())
	}
	return target
}

// firstWord cuts the name of a program that has not run at its first blank or =.
// A common mistake is to give a whole command line as the name, whose arguments and variables may hold secrets.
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

// subjectOf has cases of its own for the calls whose target is more than a list of fields.
func subjectOf(params proto.Message, hasRun bool) string {
	switch params := params.(type) {
	case *eipv1.SessionOpenParams:
		asked := params.GetConfiguration()
		return strings.TrimSpace(asked.GetWorkingDirectory() + " " + hostsOf(asked.GetEgress()))
	case *eipv1.SessionAsUserParams:
		return params.GetUser() + " in " + params.GetName()
	case *eipv1.EgressUpdateParams:
		return hostsOf(params)
	case *eipv1.ApprovalAnswerParams:
		if params.GetApproved() {
			return "yes to " + params.GetId()
		}
		return "no to " + params.GetId()
	}
	if paths := pathsOf(params); len(paths) == 2 {
		// A long source must not push the destination out of the line.
		const arrow = " -> "
		const each = (maxTargetBytes - len(arrow)) / 2
		return shorten(paths[0], each) + arrow + shorten(paths[1], each)
	}
	var words []string
	for kind, value := range marked(params) {
		words = append(words, spell(kind, value, hasRun))
	}
	return strings.Join(words, " ")
}

func spell(kind eipv1.Target_Enum, value protoreflect.Value, hasRun bool) string {
	switch kind {
	case eipv1.Target_HOST:
		return withoutURL(value.String())
	case eipv1.Target_PORT:
		return fmt.Sprint("port ", value.Uint())
	case eipv1.Target_PROGRAM:
		command, _ := value.Message().Interface().(*eipv1.Command)
		if !hasRun {
			return firstWord(programOf(command))
		}
		return programOf(command)
	default:
		return value.String()
	}
}

// pathsOf returns the paths that a file call names.
func pathsOf(params proto.Message) (paths []string) {
	for kind, value := range marked(params) {
		if kind == eipv1.Target_PATH {
			paths = append(paths, value.String())
		}
	}
	return paths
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

func listHosts(hosts []string) string {
	shown := make([]string, len(hosts))
	for i, host := range hosts {
		shown[i] = withoutURL(host)
	}
	return "hosts=" + strings.Join(shown, ",")
}

// withoutURL leaves out a URL that was given for a host, since it can hold a password or a token.
func withoutURL(host string) string {
	if _, err := netip.ParsePrefix(host); err != nil && strings.ContainsAny(host, "@/?#=") {
		return "…"
	}
	return host
}
