package httpx

import (
	"net"
	"net/url"
)

// WebURL parses an http or https URL with a host, and with no user or password. For any other text it returns nil.
func WebURL(text string) *url.URL {
	u, err := url.Parse(text)
	if err != nil {
		return nil
	}
	isWeb := u.Scheme == "http" || u.Scheme == "https"
	if !isWeb || u.Hostname() == "" || u.User != nil {
		return nil
	}
	return u
}

// IsProtected reports whether nobody on the way can change what a URL answers: it is https, or on loopback.
func IsProtected(u *url.URL) bool {
	return u.Scheme == "https" || u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback()
}
