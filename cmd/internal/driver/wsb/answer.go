package wsb

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"a13n-sandbox/proto/usertext"
)

func parse[T any](output []byte) (answer T, _ error) {
	if err := json.Unmarshal(usertext.Decode(output), &answer); err != nil {
		return answer, fmt.Errorf("wsb.exe answers %.500q", output)
	}
	return answer, nil
}

// parseList returns the IDs in lower case. It never takes a missing list for an empty one.
func parseList(output []byte) (ids []string, _ error) {
	answer, err := parse[struct{ WindowsSandboxEnvironments []struct{ ID string } }](output)
	if err != nil {
		return nil, err
	} else if answer.WindowsSandboxEnvironments == nil {
		return nil, errors.New("wsb.exe answers with no list")
	}
	for _, running := range answer.WindowsSandboxEnvironments {
		ids = append(ids, strings.ToLower(running.ID))
	}
	return ids, nil
}

// parseExit returns the exit code of a command, which that of wsb.exe does not tell.
func parseExit(output []byte) (int32, error) {
	answer, err := parse[struct{ ExitCode *int64 }](output)
	if err != nil {
		return 0, err
	} else if code := answer.ExitCode; code == nil || *code < -1<<31 || *code >= 1<<32 {
		return 0, fmt.Errorf("wsb.exe answers with no exit code: %.500q", output)
	}
	return int32(*answer.ExitCode), nil // a status such as 0xC0000005 may come with either sign
}
