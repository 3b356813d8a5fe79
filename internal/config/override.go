package config

import "go.yaml.in/yaml/v3"

// Override is a setting from the command line or the environment, which takes the place of the file's.
type Override struct {
	Key    string // such as "cache.url"
	Text   string // read like a value in the file, so it may use ${VARIABLE}
	Origin string // the flag or variable, for messages
}

// overridden returns the value that stands in for a key.
func (f *file) overridden(key string) (value, bool) {
	for _, o := range f.overrides {
		if o.Key == key {
			return value{file: f, name: key, origin: o.Origin, node: &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: o.Text}}, true
		}
	}
	return value{}, false
}

// urlSection returns a section that must be in the file, unless its url comes from elsewhere.
func (s section) urlSection(key, fix string) (section, bool) {
	if _, ok := s.file.overridden(key + ".url"); ok {
		return s.get(key).section(), true
	}
	v := s.require(key, fix)
	return v.section(), v.isSet()
}
