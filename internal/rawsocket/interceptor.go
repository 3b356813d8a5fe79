package rawsocket

// Interceptor is offered a socket's input ahead of its reader.
type Interceptor interface {
	// Take reports that it has taken all the input, which it may use until Finish.
	Take(input []byte) bool
	// Finish waits until the input that was last taken, if any, has been dealt with. It returns that input's size to give it back, and otherwise zero.
	Finish() (givenBack int)
}
