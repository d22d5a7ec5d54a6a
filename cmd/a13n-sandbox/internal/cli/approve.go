package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"a13n-sandbox/cmd/a13n-sandbox/internal/confirm"
	"a13n-sandbox/cmd/a13n-sandbox/internal/exit"
	"a13n-sandbox/cmd/a13n-sandbox/internal/target"
	"a13n-sandbox/cmd/internal/netpolicy"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

const approveHelp = `Show what waits for your answer, and take it: connections to hosts that are not listed,
under --ask or from an MCP agent, and calls under a permission rule that asks.
Without NAME it is this project's latest sandbox, and --url names any other daemon.

  once    the call, or the host's connections that wait and those of the next minute
  always  also adds the host to the sandbox's network, as allow does
  no      denies it, and the host is not asked about for five minutes

With a HOST or a question's ID it asks nothing, and answers once unless a flag says otherwise.`

type approveFlags struct {
	target                         target.Flags
	list, asJSON, wait, always, no bool
}

// A desk is where questions wait.
type desk struct {
	device *client.Device
	answer func(context.Context, *eipv1.Question, sandbox.Answer) error
	// canAmend says that always is an answer.
	canAmend bool
	// lacksName says that the user named no sandbox.
	lacksName bool
}

func newApproveCommand() *cobra.Command {
	var f approveFlags
	cmd := &cobra.Command{
		Use:   "approve [NAME | --url URL] [HOST | ID] [flags]",
		Short: "Answer the hosts and calls that wait for a yes",
		Long:  approveHelp,
		Example: `  a13n-sandbox approve box
  a13n-sandbox approve box example.com --always
  a13n-sandbox approve box --list --json --wait
  a13n-sandbox approve --url unix:///run/a13n/approve`,
		Args:              cobra.MaximumNArgs(2),
		ValidArgsFunction: completeName,
		RunE:              managing(f.run),
	}
	flags := cmd.Flags()
	flags.BoolVar(&f.always, "always", false, "answer always for the HOST")
	flags.BoolVar(&f.no, "no", false, "answer no for the HOST or ID")
	flags.BoolVar(&f.list, "list", false, "print what waits, and answer nothing")
	flags.BoolVar(&f.asJSON, "json", false, "list it as a JSON array")
	flags.BoolVar(&f.wait, "wait", false, "if nothing waits yet, or not that HOST, wait until it does")
	f.target.RegisterURL(flags)
	cmd.MarkFlagsMutuallyExclusive("always", "no", "list")
	cmd.MarkFlagsMutuallyExclusive("always", "no", "json")
	return cmd
}

func (f *approveFlags) run(cmd *cobra.Command, manager *sandbox.Manager, args []string) error {
	ctx := cmd.Context()
	if f.target.Chosen() {
		daemon, err := f.target.Dial(ctx)
		if err != nil {
			return err
		}
		defer func() { _ = daemon.Close() }() // each answer has had its reply
		return f.attend(cmd, args, desk{device: daemon.Device, answer: func(ctx context.Context, q *eipv1.Question, answer sandbox.Answer) error {
			return sandbox.AnswerOn(ctx, daemon.Device, q, answer)
		}})
	}
	found, subjects, err := leadingSandbox(ctx, manager, args, func(arg string) bool {
		// An answer to a misspelt name finds no question and fails. A list would be empty, and a wait would not end.
		return len(args) == 1 && (!f.list && !f.asJSON && !f.wait || isSurelyHost(ctx, manager, arg))
	})
	if err != nil {
		return err
	}
	lacksName := len(subjects) == len(args)
	if found.State != sandbox.Running && !f.wait {
		return f.attend(cmd, subjects, desk{lacksName: lacksName})
	}
	connection, err := found.Connect(ctx, sandbox.Use{})
	if err != nil {
		return err
	}
	defer connection.Close()
	return f.attend(cmd, subjects, desk{device: connection.Device, canAmend: true, lacksName: lacksName, answer: func(ctx context.Context, q *eipv1.Question, answer sandbox.Answer) error {
		return found.Answer(ctx, connection, q, answer)
	}})
}

// waiting returns the questions about subject, or all if that is empty. A desk with no daemon has none.
func (d desk) waiting(ctx context.Context, subject string, wait bool) (found []*eipv1.Question, _ error) {
	if d.device == nil || !slices.Contains(d.device.Descriptor().GetAvailableMethods(), wire.MethodOf(new(eipv1.ApprovalListParams)).GetName()) && !wait {
		return nil, nil
	}
	err := sandbox.FollowQuestions(ctx, d.device, func(all []*eipv1.Question) bool {
		found = slices.DeleteFunc(all, func(q *eipv1.Question) bool {
			return subject != "" && q.GetId() != subject && q.GetHost().GetHost() != netpolicy.Canonical(subject)
		})
		return wait && len(found) == 0
	})
	return found, cmp.Or(context.Cause(ctx), err)
}

func (f *approveFlags) attend(cmd *cobra.Command, subjects []string, d desk) error {
	ctx, out, subject := cmd.Context(), cmd.OutOrStdout(), strings.Join(subjects, "")
	switch {
	case len(subjects) > 1:
		return fmt.Errorf("%q is one too many: give one host or ID", subjects[1])
	case subject == "" && (len(subjects) > 0 || f.always || f.no):
		return errors.New("name the host or the ID that the answer is for")
	case netpolicy.NameOf(subject) != subject:
		return fmt.Errorf("an answer covers every port of a host: give %q without one, or open a single port with allow", subject)
	}
	questions, err := d.waiting(ctx, subject, f.wait)
	switch {
	case err != nil:
		return err
	case f.list || f.asJSON:
		return printQuestions(out, questions, f.asJSON)
	case subject == "":
		return d.converse(ctx, out, questions)
	case len(questions) == 0 && d.lacksName:
		return fmt.Errorf("%q names no sandbox, and no question about it waits in this project's", subject)
	case len(questions) == 0:
		return fmt.Errorf("no question about %q waits: to allow a host beforehand, use allow", subject)
	case len(questions) > 1:
		return fmt.Errorf("several Sessions ask about %q: give an ID from --list", subject)
	case f.no:
		return d.settle(ctx, out, questions[0], sandbox.AnswerNo)
	case f.always:
		return d.settle(ctx, out, questions[0], sandbox.AnswerAlways)
	default:
		return d.settle(ctx, out, questions[0], sandbox.AnswerOnce)
	}
}

// converse asks about one question at a time, until none waits.
func (d desk) converse(ctx context.Context, out io.Writer, questions []*eipv1.Question) (err error) {
	if len(questions) == 0 {
		return printQuestions(out, nil, false)
	} else if !confirm.CanChoose() {
		return cmp.Or(printQuestions(out, questions, false), error(&exit.Error{Code: exit.CannotAsk, Cause: errors.New(
			"there is no terminal to answer on: name a host or an ID, with --always or --no if you want")}))
	}
	for ; err == nil && len(questions) > 0; questions, err = d.waiting(ctx, "", false) {
		q, choices := questions[0], []string{string(sandbox.AnswerOnce), string(sandbox.AnswerNo)}
		if d.canAmend && q.GetHost() != nil {
			choices = slices.Insert(choices, 1, string(sandbox.AnswerAlways))
		}
		choice, err := confirm.Choose(ctx, describeQuestion(q), choices...)
		if err == nil {
			err = d.settle(ctx, out, q, sandbox.Answer(choice))
		}
		if wire.TypeOf(err) == eipv1.ErrorType_NOT_FOUND_OR_DENIED {
			exit.Complain(err) // others may still wait
		} else if err != nil {
			return err
		}
	}
	return err
}

func (d desk) settle(ctx context.Context, out io.Writer, q *eipv1.Question, answer sandbox.Answer) error {
	if err := d.answer(ctx, q, answer); err != nil {
		return err
	}
	did := map[sandbox.Answer]string{sandbox.AnswerOnce: "Allowed %s once.", sandbox.AnswerAlways: "Allowed %s from now on.", sandbox.AnswerNo: "Denied %s."}
	return printLine(out, fmt.Sprintf(did[answer], printable(cmp.Or(q.GetHost().GetHost(), q.GetCall().GetMethod()))))
}

func describeQuestion(q *eipv1.Question) string {
	host, call := q.GetHost(), q.GetCall()
	lines := []string{"A call of " + printable(call.GetMethod())}
	if host != nil {
		lines[0] = "A connection to " + printable(host.GetHost())
	}
	if host.GetPort() != 0 {
		lines[0] += fmt.Sprint(", port ", host.GetPort(), ",")
	}
	lines[0] += fmt.Sprintf(" waits until %s (ID %s).", q.GetDeadline().AsTime().Local().Format(time.TimeOnly), printable(q.GetId()))
	if host != nil {
		lines[0] += " An answer covers every port of that host."
	}
	for _, detail := range [][2]string{
		{"the agent says", host.GetReason()}, {"params", call.GetParams()}, {"rule", call.GetRule()},
		{"principal", call.GetPrincipal()}, {"user", call.GetUser()}, {"task", call.GetTask()},
	} {
		if detail[1] != "" {
			lines = append(lines, fmt.Sprintf("  %s: %s", detail[0], printable(detail[1])))
		}
	}
	return strings.Join(lines, "\n")
}

// A questionRow is one of approve --list --json. It has either a host or a method.
type questionRow struct {
	ID        string    `json:"id"`
	Asked     time.Time `json:"asked"`
	Deadline  time.Time `json:"deadline"`
	Session   string    `json:"session,omitempty"`
	Host      string    `json:"host,omitempty"`
	Port      uint32    `json:"port,omitempty"`
	Reason    string    `json:"reason,omitempty"`
	Method    string    `json:"method,omitempty"`
	Params    string    `json:"params,omitempty"`
	Rule      string    `json:"rule,omitempty"`
	Principal string    `json:"principal,omitempty"`
	User      string    `json:"user,omitempty"`
	Task      string    `json:"task,omitempty"`
}

func printQuestions(out io.Writer, questions []*eipv1.Question, asJSON bool) error {
	rows, texts := []questionRow{}, []string(nil)
	for _, q := range questions {
		host, call := q.GetHost(), q.GetCall()
		texts, rows = append(texts, describeQuestion(q)), append(rows, questionRow{
			ID: q.GetId(), Asked: q.GetAsked().AsTime(), Deadline: q.GetDeadline().AsTime(), Session: q.GetSessionId(),
			Host: host.GetHost(), Port: host.GetPort(), Reason: host.GetReason(),
			Method: call.GetMethod(), Params: call.GetParams(), Rule: call.GetRule(), Principal: call.GetPrincipal(), User: call.GetUser(), Task: call.GetTask(),
		})
	}
	if asJSON {
		return printJSONLine(out, rows)
	}
	return printLine(out, cmp.Or(strings.Join(texts, "\n"), "Nothing waits."))
}
