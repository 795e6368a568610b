package config

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Settings is what a file gives, by names such as "policy.secrets" and "api_keys[bot].grants".
type Settings map[string]Setting

// Setting is one value, or one list of them.
type Setting struct {
	Text   string // as the file has it, with no variable filled in; empty for a secret
	Hidden Secret // the value, if Text does not show it
}

// unrecorded are the keys in which doors that share a store differ, and the bindings, which have their own records.
var unrecorded = []string{"listen", "admin_listen", "health_listen", "data_dir", "cache_dir", "bindings"}

// add adds all that is under a value which has been read with no fault.
func (s Settings) add(v value) {
	switch {
	case slices.Contains(unrecorded, v.name):
	case len(v.node.Content) == 0 && v.name != "" && (v.blank() || v.node.Kind == yaml.MappingNode):
		s[v.name] = Setting{Text: "{}"} // it may count that the key is there
	case v.blank():
	case v.node.Kind == yaml.MappingNode:
		for pair := range slices.Chunk(v.node.Content, 2) {
			key := v.child(pair[0], v.name).node.Value
			s.add(v.child(pair[1], v.name+"."+strings.ToLower(key)))
		}
	case v.node.Kind == yaml.ScalarNode:
		s[v.name] = settingOf([]value{v})
	case slices.ContainsFunc(v.items(), func(item value) bool { return item.node.Kind == yaml.MappingNode }):
		for i, item := range v.items() {
			item.name = v.name + "[" + cmp.Or(item.ownName(), strconv.Itoa(i)) + "]"
			s.add(item)
		}
	default:
		setting := settingOf(v.items())
		setting.Text = "[" + setting.Text + "]"
		s[v.name] = setting
	}
}

// ownName returns the name in a list's item. Its place would change whenever an earlier item is removed.
func (v value) ownName() string {
	for pair := range slices.Chunk(v.node.Content, 2) {
		if strings.EqualFold(pair[0].Value, "name") {
			return v.child(pair[1], "").node.Value
		}
	}
	return ""
}

// asItem quotes a text that would otherwise read as several, or as a list.
func asItem(text string) string {
	if strings.Contains(text, ", ") || strings.HasPrefix(text, "[") || strings.HasPrefix(text, `"`) {
		return strconv.Quote(text)
	}
	return text
}

func settingOf(values []value) Setting {
	var written, filled []string
	for _, v := range values {
		text, _ := v.text()
		filled = append(filled, asItem(text))
		if !v.doc.secrets[v.node] {
			written = append(written, asItem(strings.TrimSpace(v.node.Value)))
		}
	}
	setting := Setting{Text: strings.Join(written, ", ")}
	if !slices.Equal(written, filled) {
		setting.Hidden = Secret(strings.Join(filled, ", "))
	}
	return setting
}

// keeping returns the settings with those under these keys as they are in running.
func (s Settings) keeping(running Settings, keys []string) Settings {
	isKept := func(name string, _ Setting) bool {
		return slices.ContainsFunc(keys, func(key string) bool { return strings.HasPrefix(name+".", key+".") })
	}
	next := Settings{}
	maps.Copy(next, s)
	maps.DeleteFunc(next, isKept)
	for name, setting := range running {
		if isKept(name, setting) {
			next[name] = setting
		}
	}
	return next
}
