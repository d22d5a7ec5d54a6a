package mockmodel

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
)

func readOpenAI(body []byte) (tools, results []string, _ error) {
	var request struct {
		Tools []namedTool
		Input []struct {
			Type   string
			Output json.RawMessage
		}
	}
	err := json.Unmarshal(body, &request)
	for _, item := range request.Input {
		if item.Type == "function_call_output" {
			results = append(results, textOf(item.Output))
		}
	}
	return namesOf(request.Tools), results, err
}

func writeOpenAI(w http.ResponseWriter, call *Call) {
	id := rand.Text()
	item := `{"type":"message","id":"msg_` + id + `","role":"assistant","content":[{"type":"output_text","text":"` + Done + `"}]}`
	if call != nil {
		item = fmt.Sprintf(`{"type":"function_call","call_id":"call_%s","name":%q,"arguments":%s}`, id, call.Tool, marshal(marshal(call.Input)))
	}
	event(w, "response.created", `"response":{"id":"resp_`+id+`"}`)
	event(w, "response.output_item.done", `"item":`+item)
	event(w, "response.completed", `"response":{"id":"resp_`+id+`"}`)
}
