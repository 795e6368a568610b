package api

import "github.com/gitdoor/gitdoor/policy"

// MaxImportRows is how many bindings one import takes. Each new one costs a call to GitHub.
const MaxImportRows = 2000

// ImportBindings is the body of POST /v1/bindings. It stores every row or
// none, and removes no binding and no alias.
type ImportBindings struct {
	Rows   []BindingRow `json:"rows"`
	DryRun bool         `json:"dry_run,omitempty"`
}

// BindingRow is one person of an import.
type BindingRow struct {
	Row       int              `json:"row,omitempty"` // names it in errors; by default its place in the list, from 1
	Principal policy.Principal `json:"principal"`
	PutBinding
}

// ImportedBindings says what an import did or, in a dry run, would do.
type ImportedBindings struct {
	Rows   []ImportedBinding `json:"rows"`
	DryRun bool              `json:"dry_run,omitempty"`
}

// ImportedBinding is what became of one row.
type ImportedBinding struct {
	Row     int     `json:"row"`
	Action  string  `json:"action"` // created, updated, renamed or unchanged
	Binding Binding `json:"binding"`
}
