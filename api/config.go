package api

// ConfigChange says how a door's settings differ from those last recorded. A secret, or a value
// from an environment variable, stands as a mark from which it cannot be guessed.
type ConfigChange struct {
	Changes  []SettingChange   `json:"changes,omitempty"` // empty if the log has no earlier settings
	Settings map[string]string `json:"settings"`          // all that the file now gives
}

// SettingChange is one setting, such as "policy.secrets". A side is empty where the file did not give it.
type SettingChange struct {
	Setting string `json:"setting"`
	Old     string `json:"old,omitempty"`
	New     string `json:"new,omitempty"`
}
