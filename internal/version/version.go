// Package version names the build.
package version

import "runtime/debug"

// String returns the tag or the commit that Go stamped on the binary.
func String() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
