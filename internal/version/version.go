// Package version names the build.
package version

import "runtime/debug"

// stamped is set by the linker in `make build` and `make dist`.
var stamped string

// String returns the tag or the commit that the binary was built from, if that is known.
func String() string {
	if stamped != "" {
		return stamped
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
