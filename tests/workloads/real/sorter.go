// Sorts and counts words in goroutines, beside one that never yields and has to be preempted.
// The argument is the number of words.
package main

import (
	"fmt"
	"os"
	"runtime"
	"sort"
	"strconv"
	"sync/atomic"
)

var done uint32

//go:noinline
func spell(number int) string {
	return strconv.FormatInt(int64(number)*7919%100003, 36)
}

func tally(count int, results chan<- int) {
	words := make([]string, count)
	seen := map[string]int{}
	for i := range words {
		words[i] = spell(i)
		seen[words[i]]++
	}
	sort.Strings(words)
	results <- len(seen) + len(words[count/2])
}

func main() {
	count, _ := strconv.Atoi(os.Args[1])
	go func() {
		for atomic.LoadUint32(&done) == 0 {
		}
	}()
	runtime.Gosched()
	runtime.GC()
	atomic.StoreUint32(&done, 1)

	results, sum := make(chan int), 0
	for i := 0; i < 4; i++ {
		go tally(count, results)
	}
	for i := 0; i < 4; i++ {
		sum += <-results
	}
	fmt.Println(sum)
}
