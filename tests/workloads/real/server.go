// Answers each line of its input with that line, while goroutines serve HTTP to each other on
// loopback, allocate, and have to be preempted. It reports as tests/workloads/software/service.c does.
package main

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strconv"
	"sync/atomic"
	"time"
)

var wrong, faults, spins uint32

//go:noinline
func load(pointer *int) (value int) {
	defer func() {
		if recover() != nil {
			value = -1
		}
	}()
	return *pointer
}

func ask(url string) {
	for i := 0; ; i++ {
		path := "/" + strconv.Itoa(i)
		var body []byte
		if response, err := http.Get(url + path); err == nil {
			body, _ = io.ReadAll(response.Body)
			response.Body.Close()
		}
		if string(body) != path {
			atomic.AddUint32(&wrong, 1)
		}
		if load(nil) != -1 {
			atomic.AddUint32(&faults, 1)
		}
		if i%100 == 0 {
			runtime.GC()
		}
		time.Sleep(time.Millisecond)
	}
}

func main() {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		io.WriteString(w, r.URL.Path)
	}))
	go ask(server.URL)
	go ask(server.URL)
	go func() {
		for {
			atomic.AddUint32(&spins, 1)
		}
	}()
	fmt.Println("r")
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		fmt.Println(lines.Text())
	}
	fmt.Println("results", atomic.LoadUint32(&wrong), "faults", atomic.LoadUint32(&faults))
}
