package wire

import (
	"cmp"
	"io"

	"lockstep/internal/budget"

	"github.com/tidwall/redcon"
)

const (
	// releaseSize is the size of redcon's read buffer. Redcon parses a larger
	// command again for each piece of it that arrives.
	releaseSize = 4096
	// placeholder stands in for a larger command. Its bytes signal nothing.
	placeholder = "*1\r\n$0\r\n\r\n"
)

// input turns a client's bytes into whole, valid multibulk commands.
type input struct {
	scanner  scanner
	buffer   buffer
	memory   *budget.Account // of the buffer, and of what left it and is not yet answered
	head     frame           // what starts the buffer, as far as it is scanned
	invalid  error           // set instead of head, for good
	oversize redcon.Command  // the command behind the placeholder last released
}

// ready reports whether a command starts the buffer, once what Redis ignores
// is dropped.
func (in *input) ready() bool {
	for in.invalid == nil && len(in.buffer.data) > 0 {
		if in.head.kind == partial {
			in.head, in.invalid = in.scanner.scan(in.buffer.data)
		}
		if in.head.kind != ignored {
			return in.head.kind != partial
		}
		in.buffer.discard(in.head.size)
		in.head = frame{}
	}
	return false
}

// receiveMore reads once, behind what is left over.
func (in *input) receiveMore(read func([]byte) (int, error)) error {
	finalSize := cmp.Or(in.scanner.finalSize(), in.scanner.limits.RequestSize)
	if in.invalid = in.memory.Hold(in.buffer.capacityFor(releaseSize, finalSize)); in.invalid != nil {
		return nil
	}
	n, err := read(in.buffer.room(releaseSize, finalSize))
	in.buffer.extend(n)
	return err
}

// receive reads once into p, with nothing left over, and returns the size of the commands that can stay there.
func (in *input) receive(p []byte, read func([]byte) (int, error)) (int, error) {
	n, err := read(p)
	whole := 0
	for whole < n {
		in.head, in.invalid = in.scanner.scan(p[whole:n])
		if in.head.kind != multibulk {
			in.buffer.append(p[whole:n])
			break
		}
		whole += in.head.size
		in.head = frame{}
	}
	return whole, err
}

// release moves buffered commands to p. The input is ready.
func (in *input) release(p []byte) (int, error) {
	if len(p) < len(placeholder) {
		return 0, io.ErrShortBuffer
	}
	if in.head.encoded > len(p) {
		in.oversize = in.takeCommand()
		return copy(p, placeholder), nil
	}
	n := 0
	for in.ready() && in.head.encoded <= len(p)-n {
		n += in.moveHead(p[n:])
	}
	return n, nil
}

func (in *input) moveHead(dst []byte) int {
	f := in.head
	if f.kind == inline {
		encodeInline(dst[:f.encoded], in.buffer.data[:f.size], f.args)
	} else {
		copy(dst, in.buffer.data[:f.size])
	}
	in.buffer.discard(f.size)
	in.head = frame{}
	return f.encoded
}

func (in *input) takeCommand() redcon.Command {
	cmd := redcon.Command{Args: make([][]byte, 0, in.head.args)}
	if in.head.kind == inline {
		cmd.Raw = make([]byte, in.head.encoded)
		in.moveHead(cmd.Raw)
	} else {
		cmd.Raw = in.buffer.take(in.head.size)
		in.head = frame{}
	}
	cmd.Args, _ = splitCommand(cmd.Args, cmd.Raw, true)
	return cmd
}
