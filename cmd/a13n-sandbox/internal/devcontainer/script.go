package devcontainer

import (
	_ "embed"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"a13n-sandbox/cmd/a13n-sandbox/internal/run"
)

//go:embed start.sh
var startScript string

// scriptFor returns what runs command in directory. Its variables go on top of those of the project.
func scriptFor(command *run.Command, directory string, variables map[string]string) (string, error) {
	own, err := command.Environment()
	if err != nil {
		return "", err
	}
	maps.Copy(variables, own)
	delete(variables, "PWD")

	var script strings.Builder
	script.WriteString(startScript + "become_command() {\n")
	var odd []string
	isShellName := regexp.MustCompile(`^[A-Za-z_]\w*$`).MatchString
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		if isShellName(name) {
			fmt.Fprintf(&script, "command export %s 2>/dev/null\n", quote(name+"="+variables[name])) // bash has some read-only
		} else {
			odd = append(odd, name)
		}
	}
	fmt.Fprintf(&script, "cd %s || exit 125\n", quote(directory))
	if command.Terminal {
		script.WriteString("has_terminfo || export TERM=xterm-256color\n")
	}
	switch argv := quote(command.Argv...); {
	case len(odd) > 0:
		script.WriteString(execWithOddNames(odd, variables, argv))
	case strings.HasPrefix(command.Argv[0], "-"): // bash's exec would take it for an option, and dash's knows no --
		script.WriteString("exec env -- " + argv + "\n")
	default:
		script.WriteString("exec " + argv + "\n")
	}
	script.WriteString("}\nmain\n")
	if strings.ContainsRune(script.String(), 0) {
		return "", fmt.Errorf("an argument or a variable of %q has a NUL in it", command.Argv[0])
	}
	return script.String(), nil
}

// execWithOddNames sets variables that a shell cannot, such as spring.profiles.active. GNU's env takes their values
// from variables with plain names, which keeps them out of its arguments. BusyBox's has no way to do that.
func execWithOddNames(names []string, variables map[string]string, argv string) string {
	var exports, unsets, fromPlain, literal []string
	for i, name := range names {
		plain := fmt.Sprint("A13N_SANDBOX_VALUE_", i)
		exports, unsets = append(exports, plain+"="+variables[name]), append(unsets, "-u "+plain)
		fromPlain = append(fromPlain, fmt.Sprintf("'%s='${%s}", strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(name), plain))
		literal = append(literal, name+"="+variables[name])
	}
	split := strings.Join(slices.Concat(unsets, []string{"--"}, fromPlain), " ")
	return fmt.Sprintf("a13n_env=$(command -pv env)\n"+`"$a13n_env" -S -i >/dev/null 2>&1 || exec "$a13n_env" -- %s %s`+"\nexport %s\n"+`exec "$a13n_env" -S %s %s`+"\n",
		quote(literal...), argv, quote(exports...), quote(split), argv)
}

// quote makes words of the shell out of any text.
func quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return strings.Join(quoted, " ")
}
