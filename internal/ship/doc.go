// Package ship has no code. Its folders are a run's last step:
//
//   - rewrite makes the names on the run's branch true, and signs its commits.
//   - pullrequest then passes the ship gate, and opens or edits the pull request.
//   - attribution writes the line in its body that says who asked.
//
// They may use runs and push, and all that those use. Only the listeners use them.
package ship
