// Wsb stands in for wsb.exe, the command of Windows Sandbox. It takes only the part of its grammar that the driver may use, so share is a mistake.
//
// WSB_STANDIN names a directory that has its state. The script runs on this machine if SANDBOX_TEST_PWSH names a PowerShell, and else not at all.
package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"a13n-sandbox/test/standin/internal/winargs"
)

// The files of the state.
const (
	// runningName has the ID of the Sandbox that runs. A test may write someone else's.
	runningName = "running"
	// configurationName has the XML of the last start.
	configurationName = "configuration"
	// A logon takes a window, and then one more call.
	connectedName, loggedOnName = "connected", "logged-on"
	// logName has the verb of each call.
	logName = "log"

	// A test writes these. failName has the verbs that fail.
	failName = "fail"
	// rivalName has an ID, which someone else starts just before the next start.
	rivalName = "rival"
	// exitName has the script's exit code in place of a run, or "never", or "closed" for a window that its user closes.
	exitName = "exit"
)

var (
	grammar = map[string][]string{"list": {}, "start": {"--id", "--config"}, "connect": {"--id"}, "exec": {"--id", "-c", "-r"}, "stop": {"--id"}}
	guid    = regexp.MustCompile(`^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$`)
	script  = regexp.MustCompile(`^powershell\.exe (?:-\w+ |Bypass )*-File (\S+)$`)
)

func path(name string) string { return filepath.Join(os.Getenv("WSB_STANDIN"), name) }

func read(name string) string {
	content, _ := os.ReadFile(path(name)) // missing is empty
	return string(content)
}

func write(name, text string) error { return os.WriteFile(path(name), []byte(text), 0o666) }

func main() {
	arguments := winargs.Split(winargs.Line())
	answer, err := call(slices.DeleteFunc(slices.Clone(arguments), func(argument string) bool { return argument == "--raw" }))
	switch {
	case err != nil:
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	case slices.Contains(arguments, "--raw"):
		fmt.Print(answer, "\r\n")
	default:
		fmt.Print("Done.\r\n")
	}
}

func call(arguments []string) (answer string, _ error) {
	if len(arguments) == 0 || grammar[arguments[0]] == nil || len(arguments) != 1+2*len(grammar[arguments[0]]) || os.Getenv("WSB_STANDIN") == "" {
		return "", fmt.Errorf("unrecognized command or argument in %q", arguments)
	}
	verb, options := arguments[0], map[string]string{}
	for _, name := range grammar[verb] {
		i := slices.Index(arguments, name)
		if i%2 != 1 {
			return "", fmt.Errorf("the option %s is required", name)
		}
		options[name] = arguments[i+1]
	}
	log, err := os.OpenFile(path(logName), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return "", err
	}
	defer log.Close()
	fmt.Fprintln(log, verb)
	switch id, running := options["--id"], read(runningName); {
	case slices.Contains(strings.Fields(read(failName)), verb):
		return "", errors.New("unspecified error (0x80004005)")
	case verb == "list" && running == "":
		return `{"WindowsSandboxEnvironments": []}`, nil
	case verb == "list":
		return fmt.Sprintf(`{"WindowsSandboxEnvironments": [{"Id": %q}]}`, running), nil
	case !guid.MatchString(id):
		return "", fmt.Errorf("%q is no GUID", id)
	case verb == "start":
		return fmt.Sprintf(`{"Id": %q}`, id), start(id, options["--config"])
	case !strings.EqualFold(id, running):
		return "", errors.New("the Sandbox was not found")
	case verb == "connect":
		return "", write(connectedName, id)
	case verb == "stop":
		return "", os.Remove(path(runningName))
	default:
		code, err := run(id, options["-c"], options["-r"])
		return `{"ExitCode": ` + code + `}`, err // and its own exit code is 0
	}
}

func start(id, configuration string) error {
	if rival := read(rivalName); rival != "" {
		if err := write(runningName, rival); err != nil {
			return err
		}
	}
	if read(runningName) != "" {
		return errors.New("only one running instance of Windows Sandbox is allowed")
	} else if _, err := parseConfiguration(configuration); err != nil {
		return err
	}
	return cmp.Or(write(configurationName, configuration), write(runningName, strings.ToUpper(id)))
}

func run(id, command, account string) (code string, _ error) {
	switch {
	case account == "System":
	case account != "ExistingLogin":
		return "", fmt.Errorf("%q is neither System nor ExistingLogin", account)
	case read(loggedOnName) != id:
		return "", errors.Join(errors.New("nobody is logged on"), write(loggedOnName, read(connectedName)))
	}
	switch match, exit := script.FindStringSubmatch(command), read(exitName); {
	case command == "cmd.exe /c exit 0":
		return "0", nil
	case match == nil:
		return "", fmt.Errorf("the stand-in cannot run %q", command)
	case exit == "closed":
		return "", errors.Join(errors.New("the connection was closed"), os.Remove(path(runningName)))
	case exit == "never":
		for read(runningName) != "" {
			time.Sleep(20 * time.Millisecond)
		}
		return "", errors.New("the connection was closed")
	default:
		return runScript(match[1], exit)
	}
}

func runScript(inSandbox, exit string) (code string, _ error) {
	mapped, err := parseConfiguration(read(configurationName))
	if err != nil {
		return "", err
	}
	for _, folder := range mapped {
		name, isMapped := strings.CutPrefix(inSandbox, folder.SandboxFolder+`\`)
		file := filepath.Join(localPath(folder.HostFolder), name)
		if _, err := os.Stat(file); err != nil || !isMapped {
			continue
		} else if exit != "" || os.Getenv("SANDBOX_TEST_PWSH") == "" {
			return cmp.Or(exit, "0"), nil
		}
		cmd := exec.Command(os.Getenv("SANDBOX_TEST_PWSH"), "-NoProfile", "-NonInteractive", "-File", file)
		if err := cmd.Run(); cmd.ProcessState == nil {
			return "", err
		}
		return fmt.Sprint(cmd.ProcessState.ExitCode()), nil
	}
	return "-196608", nil // as PowerShell ends when its file is missing
}
