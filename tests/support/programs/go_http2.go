// SPDX-License-Identifier: Apache-2.0

// go_http2 CERTIFICATE URL SECONDS: posts numbered forms over HTTP/2, twenty at a
// time, and prints how many were answered. Their bodies cannot be sent again.
package main

import (
	"crypto/sha1"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func post(client *http.Client, url string, form string) {
	body := io.MultiReader(strings.NewReader(form))
	response, err := client.Post(url+"?"+form, "text/plain", body)
	check(err)
	digest, err := io.ReadAll(response.Body)
	check(err)
	check(response.Body.Close())
	if response.ProtoMajor != 2 || string(digest) != fmt.Sprintf("%x", sha1.Sum([]byte(form))) {
		log.Fatalf("%s: %s %s %s", form, response.Proto, response.Status, digest)
	}
}

func main() {
	pem, err := os.ReadFile(os.Args[1])
	check(err)
	duration, err := time.ParseDuration(os.Args[3] + "s")
	check(err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(pem)
	client := &http.Client{Transport: &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true}}

	var forms atomic.Int64
	var users sync.WaitGroup
	for end, i := time.Now().Add(duration), 0; i < 20; i++ {
		users.Add(1)
		go func() {
			defer users.Done()
			for time.Now().Before(end) {
				post(client, os.Args[2], fmt.Sprint("form", forms.Add(1)))
				time.Sleep(10 * time.Millisecond)
			}
		}()
	}
	users.Wait()
	fmt.Println(forms.Load())
}
