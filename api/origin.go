package api

// RequestID names one HTTP request to a door. The door makes it, so no client can choose it.
type RequestID string

// RequestIDHeader carries the RequestID in every answer.
const RequestIDHeader = "X-Request-Id"

// Origin is the request that caused a record. It is zero for what a door does by itself.
type Origin struct {
	RequestID RequestID `json:"request_id,omitempty"`
	Client    string    `json:"client,omitempty"` // the IP address that the connection came from
	// ForwardedFor is the last address in X-Forwarded-For. It is true only if Client is a proxy that sets it.
	ForwardedFor string `json:"forwarded_for,omitempty"`
}
