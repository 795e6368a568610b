package githubapp

import (
	"crypto/rsa"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/golang-jwt/jwt/v4"
)

// GitHub takes a JWT that has been issued, has not expired, and expires within 10
// minutes, all by its own clock. These leave room for ours to be 1 minute fast or 8 slow.
const (
	jwtBackdate = time.Minute
	jwtLife     = 8 * time.Minute
)

// signer signs the App's JWTs with times of its own, because ghinstallation's
// fail if this machine's clock is 30 s fast.
type signer struct {
	appID int64
	key   *rsa.PrivateKey
}

func (s signer) Sign(jwt.Claims) (string, error) {
	now := time.Now()
	return jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.RegisteredClaims{
		Issuer:    strconv.FormatInt(s.appID, 10),
		IssuedAt:  jwt.NewNumericDate(now.Add(-jwtBackdate)),
		ExpiresAt: jwt.NewNumericDate(now.Add(jwtLife)),
	}).SignedString(s.key)
}

// ClockError says that GitHub refused the App's JWT while its clock and this machine's were too far apart.
type ClockError struct {
	Ahead time.Duration // negative if this machine is behind
}

func (e *ClockError) Error() string {
	direction := "ahead of"
	if e.Ahead < 0 {
		direction = "behind"
	}
	return fmt.Sprintf("the door's clock is %s %s GitHub's, so GitHub refuses the App; set the clock",
		e.Ahead.Abs(), direction)
}

// clockError returns a *ClockError if the clocks explain why a JWT got this response, or else nil.
func clockError(resp *http.Response) error {
	if resp.StatusCode != http.StatusUnauthorized {
		return nil
	}
	date, err := http.ParseTime(resp.Header.Get("Date"))
	if err != nil {
		return nil
	}
	const slack = 2 * time.Second // both clocks are read in whole seconds
	ahead := time.Since(date).Round(time.Second)
	if ahead < jwtBackdate-slack && -ahead < jwtLife-slack {
		return nil
	}
	return &ClockError{Ahead: ahead}
}
