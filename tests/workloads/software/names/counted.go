// Calls one method 100 times.
package main

type counter struct{ sum int }

//go:noinline
func (c *counter) add(n int) { c.sum += n }

func main() {
	c := new(counter)
	for i := 0; i < 100; i++ {
		c.add(i)
	}
}
