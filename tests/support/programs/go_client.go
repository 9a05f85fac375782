// SPDX-License-Identifier: Apache-2.0

// Go's net/http, as support/real_clients.py describes.
package main

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strings"
	"time"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	certificate, agent, method, url := os.Args[1], os.Args[2], os.Args[3], os.Args[4]
	roots := x509.NewCertPool()
	if strings.HasPrefix(url, "https:") {
		pem, err := os.ReadFile(certificate)
		check(err)
		roots.AppendCertsFromPEM(pem)
	}
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}
	client := &http.Client{Transport: transport}

	for _, pauseMs := range os.Args[5:] {
		pause, err := time.ParseDuration(pauseMs + "ms")
		check(err)
		time.Sleep(pause)

		var body io.Reader
		if method == http.MethodPost {
			body = strings.NewReader("form")
		}
		request, err := http.NewRequest(method, url, body)
		check(err)
		request.Header.Set("User-Agent", agent)
		response, err := client.Do(request)
		check(err)
		_, err = io.Copy(io.Discard, response.Body)
		check(err)
		check(response.Body.Close())
		fmt.Println(response.StatusCode)
	}
}
