package config

import (
	"cmp"
	"fmt"
	"strings"
)

const serveSynopsis = `Usage:
  a13n-envd [daemon] [flags]          Serve Hosts over stdio, HTTP, a reverse WebSocket or gRPC
  a13n-envd connect URL|NAME [flags]  Pair with a Host, and serve it; see connect --help
  a13n-envd plan [flags]              Print, as JSON, what a Session would get, and create nothing
  a13n-envd probe                     Try what confinement needs, and print the results as JSON
  a13n-envd relay                     Join stdin and stdout to the daemon at A13N_ENVD_GRPC_SOCKET
  a13n-envd firewall survey|raise ... Keep a container to public addresses, for a13n-sandbox
  a13n-envd --version                 Print the version
  a13n-envd --help                    Print this

ENVD_REPORT_VERSION=X.Y.Z makes --version print that number, for launchers that demand their own.
HTTPS_PROXY and NO_PROXY apply to the reverse WebSocket.
`

const connectSynopsis = `Usage:
  a13n-envd connect URL [flags]   Pair with the Host at URL unless that is done, and serve it
  a13n-envd connect NAME [flags]  Serve the Host that was saved with --host NAME
  a13n-envd connect --help        Print this

The first run prints a code, and waits for you to approve it at the Host. No port is opened.
The URL is https, or http for localhost. HTTPS_PROXY and NO_PROXY apply.
--name and --ca-file are saved. The other settings hold for one run.
`

// Usage is a command's help. It lists every flag and variable that the command heeds.
func Usage(command Command) string {
	var b strings.Builder
	if command == Connect {
		b.WriteString(connectSynopsis)
	} else {
		b.WriteString(serveSynopsis)
	}
	b.WriteString("\nFlags and variables (a flag overrides its variable, and a variable the JSON):\n")
	d := newDraft(command)
	for _, s := range d.table {
		var names []string
		if s.flag != "" {
			names = append(names, s.flagName()+" "+s.bind.placeholder)
		}
		if s.variable != "" {
			names = append(names, s.variableName()+"="+s.bind.placeholder)
		}
		if names == nil || d.ignores(s) {
			continue
		}
		fmt.Fprintf(&b, "  %s\n        %s", strings.Join(names, ", "), s.help)
		if fallback := s.shownDefault(); fallback != "" {
			fmt.Fprintf(&b, " (default: %s)", fallback)
		}
		b.WriteByte('\n')
	}
	b.WriteString("\nLimits, monitoring, trusted roots and shell profiles are set in JSON only: see docs/configuration.md.\n")
	return b.String()
}

func (s *setting) shownDefault() string { return cmp.Or(s.fallback, s.bind.show()) }
