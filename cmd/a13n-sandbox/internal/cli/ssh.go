package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"a13n-sandbox/cmd/a13n-sandbox/internal/exit"
	"a13n-sandbox/cmd/a13n-sandbox/internal/sshserver"
	"a13n-sandbox/cmd/internal/child"
	"a13n-sandbox/cmd/internal/quote"
	"a13n-sandbox/cmd/internal/sandbox"
)

const (
	sshHelp = `Reach a sandbox with your own ssh. Without a NAME it is this project's latest.

What follows -- goes to ssh after the host: its options, and then a command. The server is this
program, so the sandbox needs none and no port is opened. Commands, terminals, SFTP, -L and -D
work, within the sandbox's network policy. -R is refused.`

	sshConfigHelp = `Print the lines of ~/.ssh/config with which ssh, scp, rsync and editors reach a sandbox as
NAME.a13n. Without a NAME it is this project's latest.

Put them above any "Host *", since ssh takes the first value that it finds for each setting.`

	proxyCommand = "ssh-proxy"
)

func registerAgent(cmd *cobra.Command, forward *bool) {
	cmd.Flags().BoolVar(forward, "forward-agent", false, "let the sandbox use every key of your SSH agent while you are connected")
}

func newSSHCommand() *cobra.Command {
	var (
		forwardAgent bool
		user         string
	)
	cmd := &cobra.Command{
		Use:   "ssh [NAME] [flags] [-- SSH-OPTION... CMD]",
		Short: "Reach a sandbox with ssh",
		Long:  sshHelp,
		Example: `  a13n-sandbox ssh box
  a13n-sandbox ssh box -- -N -L 8080:localhost:3000`,
		ValidArgsFunction: completeName,
		RunE: onProject(func(_ *cobra.Command, found *sandbox.Sandbox, rest []string) error {
			program, err := exec.LookPath("ssh")
			if err != nil {
				return errors.New("ssh is not installed here: install OpenSSH's client, or use a13n-sandbox shell")
			}
			settings, err := sshSettings(found, forwardAgent)
			if err != nil {
				return err
			}
			argv := []string{"ssh"}
			for _, setting := range settings {
				argv = append(argv, "-o", setting)
			}
			// ssh takes the first account that it is given, so one among the user's options must come before ours.
			end := endOfSSHOptions(rest)
			argv = slices.Concat(argv, []string{sshHost(found.Name)}, rest[:end], []string{"-l", cmp.Or(user, sshserver.OwnUser)}, rest[end:])
			return child.Become(program, argv)
		}),
	}
	cmd.Flags().StringVarP(&user, "user", "u", "", "log in as this `account` of the sandbox, such as root")
	registerAgent(cmd, &forwardAgent)
	return cmd
}

// endOfSSHOptions returns how many of args are ssh's options and their values.
func endOfSSHOptions(args []string) (end int) {
	const takeValues = "BbcDEeFIiJLlmOoPpQRSWw"
	for end < len(args) && len(args[end]) > 1 && args[end][0] == '-' && args[end] != "--" {
		if strings.IndexAny(args[end], takeValues) == len(args[end])-1 {
			end++
		}
		end++
	}
	return min(end, len(args))
}

func newSSHConfigCommand() *cobra.Command {
	var forwardAgent bool
	cmd := &cobra.Command{
		Use:   "ssh-config [NAME] [flags]",
		Short: "Print what lets editors, scp and rsync reach a sandbox",
		Long:  sshConfigHelp,
		Example: `  a13n-sandbox ssh-config box > box.ssh
  rsync -a -e 'ssh -F box.ssh' data/ box.a13n:/workspace/data/`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeName,
		RunE: onProject(func(cmd *cobra.Command, found *sandbox.Sandbox, _ []string) error {
			settings, err := sshSettings(found, forwardAgent)
			if err != nil {
				return err
			}
			return printLine(cmd.OutOrStdout(), strings.Join(append([]string{"Host " + sshHost(found.Name), "User " + sshserver.OwnUser}, settings...), "\n  "))
		}),
	}
	registerAgent(cmd, &forwardAgent)
	return cmd
}

// sshHost is NAME.a13n for a name that can be a host's.
func sshHost(name string) string {
	if sandbox.HostName(name) != name {
		name = sandbox.SafeName(name)
	}
	return name + ".a13n"
}

func sshSettings(found *sandbox.Sandbox, forwardAgent bool) ([]string, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	words, agent := []string{program, proxyCommand}, "ForwardAgent no"
	if forwardAgent {
		words, agent = append(words, "--forward-agent"), "ForwardAgent yes"
	}
	if strings.ContainsFunc(program+found.Name, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return nil, fmt.Errorf("ssh cannot be given a character that does not print, as in %s", quote.Words(program, found.Name))
	}
	words = append(words, "--", found.Name)
	proxy := quote.Shell(words...)
	if runtime.GOOS == "windows" {
		// Windows' own ssh starts the program itself, and Git's has a shell do it. Both read double quotes alike, as far as this goes.
		if words[0] = filepath.ToSlash(program); strings.ContainsAny(words[0]+found.Name, "\"\\$`") {
			return nil, fmt.Errorf("on Windows, ssh cannot be given a quote, a backslash or a dollar sign, as in %s", quote.Words(words[0], found.Name))
		}
		proxy = `"` + strings.Join(words, `" "`) + `"`
	}
	return []string{
		"ProxyCommand " + strings.ReplaceAll(proxy, "%", "%%"), agent, "ForwardX11 no",
		// The server is ssh's own child, with a new key each time.
		"StrictHostKeyChecking no", "UserKnownHostsFile /dev/null", "LogLevel ERROR",
	}, nil
}

func newSSHProxyCommand() *cobra.Command {
	options := sshserver.Options{Complain: exit.Complain}
	cmd := &cobra.Command{
		Use: proxyCommand + " NAME", Hidden: true, Args: cobra.ExactArgs(1),
		RunE: onSandbox(func(cmd *cobra.Command, found *sandbox.Sandbox, _ []string) error {
			options.Sandbox = found
			return sshserver.Serve(cmd.Context(), os.Stdin, os.Stdout, options)
		}),
	}
	registerAgent(cmd, &options.AllowAgent)
	return cmd
}
