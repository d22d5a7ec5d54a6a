// Fetch prints what a URL holds, as any Go program would get it.
package main

import (
	"io"
	"log"
	"net/http"
	"os"
)

func main() {
	response, err := http.Get(os.Args[1])
	if err == nil {
		_, err = io.Copy(os.Stdout, response.Body)
		response.Body.Close()
	}
	if err != nil {
		log.Fatal(err)
	}
}
