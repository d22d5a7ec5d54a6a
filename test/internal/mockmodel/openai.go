package mockmodel

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
)

// javaScriptTool is Codex's only way to its shell, for some models.
const javaScriptTool = "exec"

func readOpenAI(body []byte) (tools, results []string, _ error) {
	var request struct {
		Tools []namedTool
		Text  struct{ Format json.RawMessage }
		Input []struct {
			Type   string
			Output json.RawMessage
			// Tools are in an item for a model that calls them from JavaScript.
			Tools []struct{ Tools []namedTool }
		}
	}
	err := json.Unmarshal(body, &request)
	if request.Text.Format != nil {
		return nil, nil, err // Codex asks for a title so, and offers its tools all the same
	}
	tools = namesOf(request.Tools)
	for _, item := range request.Input {
		for _, namespace := range item.Tools {
			tools = append(tools, namesOf(namespace.Tools)...)
		}
		if item.Type == "function_call_output" || item.Type == "custom_tool_call_output" {
			results = append(results, textOf(item.Output))
		}
	}
	return tools, results, err
}

func writeOpenAI(w http.ResponseWriter, call *Call) {
	id := rand.Text()
	item := `{"type":"message","id":"msg_` + id + `","role":"assistant","content":[{"type":"output_text","text":"` + Done + `"}]}`
	if call != nil && call.Tool == javaScriptTool {
		program := "text(await tools.exec_command(" + marshal(call.Input) + "))"
		item = fmt.Sprintf(`{"type":"custom_tool_call","call_id":"call_%s","name":%q,"input":%s}`, id, call.Tool, marshal(program))
	} else if call != nil {
		item = fmt.Sprintf(`{"type":"function_call","call_id":"call_%s","name":%q,"arguments":%s}`, id, call.Tool, marshal(marshal(call.Input)))
	}
	event(w, "response.created", `"response":{"id":"resp_`+id+`"}`)
	event(w, "response.output_item.done", `"item":`+item)
	event(w, "response.completed", `"response":{"id":"resp_`+id+`"}`)
}
