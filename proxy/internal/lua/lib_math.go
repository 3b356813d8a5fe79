package lua

import (
	"math"
	"math/rand/v2"
)

func mathLibrary() library {
	remainder := func(m *machine, a args) { m.push(number(math.Mod(a.float(1), a.float(2)))) }
	l := library{
		"atan2": func(m *machine, a args) { m.push(number(math.Atan2(a.float(1), a.float(2)))) },
		"fmod":  remainder,
		"frexp": func(m *machine, a args) {
			fraction, exponent := math.Frexp(a.float(1))
			m.pushAll(number(fraction), number(exponent))
		},
		"ldexp": func(m *machine, a args) { m.push(number(math.Ldexp(a.float(1), a.int(2)))) },
		"max":   extreme(func(n, best number) bool { return n > best }),
		"min":   extreme(func(n, best number) bool { return n < best }),
		"mod":   remainder,
		"modf": func(m *machine, a args) {
			whole, fraction := math.Modf(a.float(1))
			if math.IsInf(whole, 0) {
				fraction = math.Copysign(0, whole)
			}
			m.pushAll(number(whole), number(fraction))
		},
		"pow":        func(m *machine, a args) { m.push(power(a.number(1), a.number(2))) },
		"random":     mathRandom,
		"randomseed": func(m *machine, a args) { m.random = rand.New(rand.NewPCG(uint64(a.int(1)), 0)) },
	}
	for name, f := range map[string]func(float64) float64{
		"abs": math.Abs, "acos": math.Acos, "asin": math.Asin, "atan": math.Atan, "ceil": math.Ceil,
		"cos": math.Cos, "cosh": math.Cosh, "exp": math.Exp, "floor": math.Floor, "log": math.Log,
		"log10": log10, "sin": math.Sin, "sinh": math.Sinh, "sqrt": math.Sqrt, "tan": math.Tan, "tanh": math.Tanh,
		"deg": func(x float64) float64 { return x / (math.Pi / 180) },
		"rad": func(x float64) float64 { return x * (math.Pi / 180) },
	} {
		l[name] = func(m *machine, a args) { m.push(number(f(a.float(1)))) }
	}
	return l
}

// log10 is exact for powers of ten, as C's is and Go's is not. Scripts count digits with it.
func log10(x float64) float64 {
	y := math.Log10(x)
	if whole := math.Round(y); math.Abs(whole) <= 308 && math.Pow10(int(whole)) == x {
		return whole
	}
	return y
}

func extreme(beats func(n, best number) bool) native {
	return func(m *machine, a args) {
		best := a.number(1)
		for i := 2; i <= a.count(); i++ {
			if n := a.number(i); beats(n, best) {
				best = n
			}
		}
		m.push(best)
	}
}

func mathRandom(m *machine, a args) {
	if m.random == nil {
		m.random = rand.New(rand.NewPCG(rand.Uint64(), 0))
	}
	low := 1
	switch a.count() {
	case 0:
		m.push(number(m.random.Float64()))
		return
	case 1:
	case 2:
		low = a.int(1)
	default:
		m.fail("wrong number of arguments")
	}
	high := a.int(a.count())
	if high < low {
		a.reject(a.count(), "interval is empty")
	}
	m.push(number(low + m.random.IntN(high-low+1)))
}
