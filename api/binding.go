package api

import (
	"time"

	"github.com/gitdoor/gitdoor/policy"
)

// PutBinding is the body of PUT /v1/bindings/{principal}.
type PutBinding struct {
	Login   string             `json:"login"`
	Aliases []policy.Principal `json:"aliases,omitempty"` // the same person on other surfaces
}

// Source is where a binding is kept.
type Source string

// The sources. A binding from the file can be changed only there.
const (
	FromFile Source = "file"
	FromAPI  Source = "api"
)

// Binding ties one person's principals to their GitHub account.
type Binding struct {
	Principal policy.Principal `json:"principal"`
	policy.Account
	Aliases   []policy.Principal `json:"aliases,omitempty"`
	Source    Source             `json:"source"`
	UpdatedAt time.Time          `json:"updated_at"`
}

// BindingList is the answer of GET /v1/bindings.
type BindingList struct {
	Bindings []Binding `json:"bindings"`
}
