// Package faults shows that a door holds when it is killed, when what it depends
// on fails, at each of its limits, beside other doors, and under load. It has
// only tests, which need Linux. Start at cluster_test.go.
//
// Faults are brought about from outside: no shipped code knows of them. Whatever
// a test does, it ends with the same checks: the audit log tells exactly how
// upstream's branches moved, its chain verifies, no secret got out, and under
// -race no door reported a data race.
//
// `go test` runs the short forms, and skips those on PostgreSQL unless it is run
// by scripts/with-postgres. scripts/prove runs the long forms.
package faults
