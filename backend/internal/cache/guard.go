package cache

import (
	"strconv"
	"strings"
	"sync"
)

const (
	guardPrefix = Prefix + "g:{"
	slots       = 16384
)

// Guard names the side key of a key. The tag puts both in one Cluster slot, whatever braces the key has.
func Guard(key string) string { return guardPrefix + tags()[slot(key)] + "}:" + key }

// Guarded returns the key that a guard belongs to.
func Guarded(name string) (key string, ok bool) {
	rest, ok := strings.CutPrefix(name, guardPrefix)
	if !ok {
		return "", false
	}
	_, key, ok = strings.Cut(rest, "}:")
	return key, ok
}

// tags holds, for each slot, the smallest base-36 numeral that hashes to it.
var tags = sync.OnceValue(func() *[slots]string {
	var table [slots]string
	for n, found := int64(0), 0; found < slots; n++ {
		tag := strconv.FormatInt(n, 36)
		if s := slot(tag); table[s] == "" {
			table[s] = tag
			found++
		}
	}
	return &table
})

// slot is Redis Cluster's CRC-16/XMODEM of the key, or of its hash tag.
func slot(key string) uint16 {
	if _, rest, ok := strings.Cut(key, "{"); ok {
		if tag, _, ok := strings.Cut(rest, "}"); ok && tag != "" {
			key = tag
		}
	}
	var crc uint16
	for i := range len(key) {
		x := crc>>8 ^ uint16(key[i])
		x ^= x >> 4
		crc = crc<<8 ^ x<<12 ^ x<<5 ^ x
	}
	return crc % slots
}
