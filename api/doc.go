// Package api holds the values that cross the door's HTTP interfaces, shared by
// the server and by the Go client in package sandboxclient.
package api
