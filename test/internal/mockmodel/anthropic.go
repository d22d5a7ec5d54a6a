package mockmodel

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
)

func readAnthropic(body []byte) (tools, results []string, _ error) {
	var request struct {
		Tools    []namedTool
		Messages []struct{ Content json.RawMessage }
	}
	err := json.Unmarshal(body, &request)
	for _, message := range request.Messages {
		var blocks []struct {
			Type    string
			Content json.RawMessage
		}
		_ = json.Unmarshal(message.Content, &blocks) // a plain string has no result
		for _, block := range blocks {
			if block.Type == "tool_result" {
				results = append(results, textOf(block.Content))
			}
		}
	}
	return namesOf(request.Tools), results, err
}

func writeAnthropic(w http.ResponseWriter, call *Call) {
	block, delta, reason := `{"type":"text","text":""}`, `{"type":"text_delta","text":"`+Done+`"}`, "end_turn"
	if call != nil {
		block = fmt.Sprintf(`{"type":"tool_use","id":"toolu_%s","name":%q,"input":{}}`, rand.Text(), call.Tool)
		delta, reason = `{"type":"input_json_delta","partial_json":`+marshal(marshal(call.Input))+`}`, "tool_use"
	}
	event(w, "message_start", `"message":{"id":"msg_`+rand.Text()+`","type":"message","role":"assistant","model":"mock","content":[],"usage":{"input_tokens":1,"output_tokens":1}}`)
	event(w, "content_block_start", `"index":0,"content_block":`+block)
	event(w, "content_block_delta", `"index":0,"delta":`+delta)
	event(w, "content_block_stop", `"index":0`)
	event(w, "message_delta", `"delta":{"stop_reason":"`+reason+`"},"usage":{"output_tokens":1}`)
	event(w, "message_stop", "")
}
