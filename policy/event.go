package policy

// Event is a message that starts or steers a run. The bot vouches for the
// sender, name and roles; nothing in a text counts.
type Event struct {
	Sender Principal `json:"sender"`
	Name   string    `json:"name,omitempty"`
	Roles  []string  `json:"roles,omitempty"`
	Text   string    `json:"text"`
	Quoted []Quote   `json:"quoted,omitempty"`
}

// Quote is someone's earlier words, passed along as context.
type Quote struct {
	Sender Principal `json:"sender"`
	Name   string    `json:"name,omitempty"`
	Roles  []string  `json:"roles,omitempty"`
	Text   string    `json:"text"`
}
