package api

import (
	"slices"
	"strings"
	"time"

	"github.com/gitdoor/gitdoor/policy"
)

// Webhook is the body that a receiver gets: one audit record, in the form of Standard Webhooks.
type Webhook struct {
	Type      EventType `json:"type"`
	Timestamp time.Time `json:"timestamp"`
	Data      Record    `json:"data"`
}

// EventType is a record's kind, and after a dot what happened, where that has a name.
type EventType string

// The types of the records that park a write, and that decide about one.
const (
	ActionParkedEvent   EventType = "action.parked"
	ActionApprovedEvent EventType = "action.approved"
	ActionRejectedEvent EventType = "action.rejected"
)

// typesByAction are named after a record's action. Any other is named after its verdict, if it has one.
var typesByAction = []EventType{
	"run.created", "run.renewed", "run.granted", "run.ended", "freeze.frozen", "freeze.lifted", "pull-request.opened",
}

// EventType returns the type under which the record is sent.
func (r Record) EventType() EventType {
	byAction := EventType(string(r.Kind) + "." + r.Action)
	switch {
	case r.ActionID != "" && r.Code == ApprovalRequired:
		return ActionParkedEvent
	case r.ActionID != "" && r.Kind == KindApproval:
		return EventType("action." + r.Action)
	case slices.Contains(typesByAction, byAction):
		return byAction
	case r.Verdict != "":
		return EventType(string(r.Kind) + "." + string(r.Verdict))
	}
	return EventType(r.Kind)
}

// EventTypes lists what a receiver can ask for.
func EventTypes() []EventType {
	types := []EventType{"action", ActionParkedEvent, ActionApprovedEvent, ActionRejectedEvent}
	types = append(types, typesByAction...)
	for _, kind := range Kinds() {
		types = append(types, EventType(kind))
		for _, verdict := range []policy.Verdict{policy.Accepted, policy.Recorded, policy.Observed, policy.Refused} {
			types = append(types, EventType(string(kind)+"."+string(verdict)))
		}
	}
	return types
}

// Includes reports whether whoever asks for this type gets the other: "push" includes "push.refused".
func (t EventType) Includes(other EventType) bool {
	return t == other || strings.HasPrefix(string(other), string(t)+".")
}
