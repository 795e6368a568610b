package httpx

import "net/url"

// IsWebURL reports whether the text is an http or https URL with a host, and with no user or password.
func IsWebURL(text string) bool {
	u, err := url.Parse(text)
	return err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != "" && u.User == nil
}
