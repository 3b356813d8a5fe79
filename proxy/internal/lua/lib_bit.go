package lua

import (
	"fmt"
	"math"
	"math/bits"
)

func bitLibrary() library {
	return library{
		"arshift": bitShift(func(x uint32, n int) uint32 { return uint32(int32(x) >> n) }),
		"band":    bitFold(func(x, y uint32) uint32 { return x & y }),
		"bnot":    func(m *machine, a args) { m.pushBits(^a.bits(1)) },
		"bor":     bitFold(func(x, y uint32) uint32 { return x | y }),
		"bswap":   func(m *machine, a args) { m.pushBits(bits.ReverseBytes32(a.bits(1))) },
		"bxor":    bitFold(func(x, y uint32) uint32 { return x ^ y }),
		"lshift":  bitShift(func(x uint32, n int) uint32 { return x << n }),
		"rol":     bitShift(bits.RotateLeft32),
		"ror":     bitShift(func(x uint32, n int) uint32 { return bits.RotateLeft32(x, -n) }),
		"rshift":  bitShift(func(x uint32, n int) uint32 { return x >> n }),
		"tobit":   func(m *machine, a args) { m.pushBits(a.bits(1)) },
		"tohex":   bitToHex,
	}
}

// bits rounds an argument and wraps it to 32 bits.
func (a args) bits(i int) uint32 {
	return uint32(number(math.Mod(math.RoundToEven(a.float(i)), 1<<32)).truncate())
}

func (m *machine) pushBits(x uint32) { m.push(number(int32(x))) }

func bitShift(shift func(x uint32, n int) uint32) native {
	return func(m *machine, a args) { m.pushBits(shift(a.bits(1), int(a.bits(2)%32))) }
}

func bitFold(combine func(x, y uint32) uint32) native {
	return func(m *machine, a args) {
		x := a.bits(1)
		for i := 2; i <= a.count(); i++ {
			x = combine(x, a.bits(i))
		}
		m.pushBits(x)
	}
}

func bitToHex(m *machine, a args) {
	format, digits := "%08x", a.intOr(2, 8)
	if digits < 0 {
		format, digits = "%08X", -digits
	}
	m.push(m.newString(fmt.Sprintf(format, a.bits(1))[8-min(digits, 8):]))
}
