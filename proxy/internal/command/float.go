package command

import (
	"math/big"
	"regexp"
	"strconv"
	"strings"
)

// Redis counts in C's long double. These are its limits on x86-64, with exponents as big.Float counts them.
const (
	mantissaBits = 64
	maxExponent  = 16384
	minExponent  = -16444 // of the smallest subnormal

	maxFloatText = 5*1024 - 1 // Redis parses nothing longer
	// No mantissa of that length brings a larger written exponent back into range.
	maxWrittenExponent = 4*maxFloatText - minExponent
)

// The forms that C's strtold accepts, less NaN and leading space, which Redis refuses.
var (
	decimalFloat = regexp.MustCompile(`^([0-9]*)(?:\.([0-9]*))?(?:[eE]([+-]?[0-9]+))?$`)
	hexFloat     = regexp.MustCompile(`^0[xX]([0-9a-fA-F]*)(?:\.([0-9a-fA-F]*))?(?:[pP]([+-]?[0-9]+))?$`)
	infinity     = regexp.MustCompile(`^(?i:inf|infinity)$`)
)

// parseFloat rounds a number to the nearest long double. It refuses one that overflows or vanishes.
func parseFloat[T string | []byte](text T) (*big.Float, bool) {
	if len(text) == 0 || len(text) > maxFloatText {
		return nil, false
	}
	unsigned := string(text)
	if text[0] == '+' || text[0] == '-' {
		unsigned = unsigned[1:]
	}
	f, ok := parseMagnitude(unsigned)
	if ok && text[0] == '-' {
		f.Neg(f)
	}
	return f, ok
}

func parseMagnitude(text string) (*big.Float, bool) {
	f := new(big.Float).SetPrec(mantissaBits)
	if infinity.MatchString(text) {
		return f.SetInf(false), true
	}
	// The written exponent is a power of radix, and one digit is worth digitPower of it.
	parts, base, radix, digitPower := decimalFloat.FindStringSubmatch(text), 10, int64(10), int64(1)
	if parts == nil {
		parts, base, radix, digitPower = hexFloat.FindStringSubmatch(text), 16, 2, 4
	}
	if parts == nil {
		return nil, false
	}
	whole, fraction := parts[1], parts[2]
	digits, ok := new(big.Int).SetString(whole+fraction, base)
	if !ok || digits.Sign() == 0 {
		return f, ok
	}
	exponent, _ := strconv.ParseInt(parts[3], 10, 64) // 0 if there is none, and saturated if it is huge
	if exponent > maxWrittenExponent || exponent < -maxWrittenExponent {
		return nil, false
	}
	exponent -= digitPower * int64(len(fraction))

	// Both operands are exact, so the result is rounded once. big.Float's own parser rounds twice.
	power := new(big.Int).Exp(big.NewInt(radix), big.NewInt(max(exponent, -exponent)), nil)
	mantissa, scale := new(big.Float).SetInt(digits), new(big.Float).SetInt(power)
	if exponent < 0 {
		f.Quo(mantissa, scale)
	} else {
		f.Mul(mantissa, scale)
	}
	return f, f.MantExp(nil) <= maxExponent && !vanishes(f)
}

// vanishes reports whether a positive number is at most half the smallest subnormal, and so rounds to zero.
func vanishes(f *big.Float) bool {
	order := f.Cmp(new(big.Float).SetMantExp(big.NewFloat(0.5), minExponent-1))
	return order < 0 || order == 0 && f.Acc() != big.Below
}

func finiteSum(a, b *big.Float) (*big.Float, bool) {
	if a.IsInf() || b.IsInf() {
		return nil, false
	}
	sum := new(big.Float).SetPrec(mantissaBits).Add(a, b)
	return sum, sum.MantExp(nil) <= maxExponent
}

// formatFloat rounds to 17 decimal places, and drops trailing zeros.
func formatFloat(f *big.Float) string {
	if f.MantExp(nil) < -mantissaBits { // Spare the expansion of thousands of places that would all be dropped.
		return "0"
	}
	text := strings.TrimSuffix(strings.TrimRight(f.Text('f', 17), "0"), ".")
	if text == "-0" {
		return "0"
	}
	return text
}
