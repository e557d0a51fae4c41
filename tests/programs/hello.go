// A Go program with an inlined call. Tests find the lines by their comments.
package main

var sink int

func scale(amount int) {
	sink = sink*12345 + amount // inlined
}

//go:noinline
func work(rounds int) {
	for i := 0; i < rounds; i++ {
		scale(i)
	}
}

func main() {
	work(sink + 10)
}
