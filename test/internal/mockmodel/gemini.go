package mockmodel

import (
	"encoding/json"
	"fmt"
	"net/http"
)

func readGemini(body []byte) (tools, results []string, _ error) {
	var request struct {
		Tools    []struct{ FunctionDeclarations []namedTool }
		Contents []struct {
			Parts []struct {
				FunctionResponse *struct{ Response json.RawMessage }
			}
		}
	}
	err := json.Unmarshal(body, &request)
	for _, group := range request.Tools {
		tools = append(tools, namesOf(group.FunctionDeclarations)...)
	}
	for _, content := range request.Contents {
		for _, part := range content.Parts {
			if part.FunctionResponse != nil {
				results = append(results, textOf(part.FunctionResponse.Response))
			}
		}
	}
	return tools, results, err
}

func writeGemini(w http.ResponseWriter, call *Call) {
	part := `{"text":"` + Done + `"}`
	if call != nil {
		part = fmt.Sprintf(`{"functionCall":{"name":%q,"args":%s}}`, call.Tool, marshal(call.Input))
	}
	fmt.Fprintf(w, `data: {"candidates":[{"content":{"role":"model","parts":[%s]},"finishReason":"STOP"}]}`+"\n\n", part)
}
