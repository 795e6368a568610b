package lfs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/github/githubapp"
	"github.com/gitdoor/gitdoor/internal/github/upstream"
	"github.com/gitdoor/gitdoor/internal/secrets"
)

const maxRedirects = 5

// redirectStatuses are those that git-lfs follows. For each, it keeps the method and the body.
var redirectStatuses = []int{
	http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther,
	http.StatusTemporaryRedirect, http.StatusPermanentRedirect,
}

// An address of storage is a credential, so no error names it.
var (
	errBadAddress       = fmt.Errorf("%w: it has no usable address for the object", githubapp.ErrBadAnswer)
	errTooManyRedirects = api.Errorf(http.StatusBadGateway, api.UpstreamRefusal,
		"upstream's LFS storage redirected more than %d times", maxRedirects)
	errInsecureRedirect = api.Errorf(http.StatusBadGateway, api.UpstreamRefusal,
		"upstream's LFS storage redirected from https to an address without it")
)

// redirect is an address of storage, and the number of redirects that led to it.
// As an error, it says that storage sent a request there.
type redirect struct {
	to       action
	count    int
	received time.Time
}

func (redirect) Error() string { return "upstream's LFS storage redirected the request" }

// follow returns the next redirect, given the Location that this address answered with.
func (r redirect) follow(location string) (redirect, error) {
	from, err := url.Parse(r.to.Href)
	if err != nil {
		return redirect{}, errBadAddress
	}
	to, err := from.Parse(location)
	switch {
	case err != nil || location == "":
		return redirect{}, errBadAddress
	case from.Scheme == "https" && to.Scheme != "https":
		return redirect{}, errInsecureRedirect
	case r.count >= maxRedirects:
		return redirect{}, errTooManyRedirects
	}
	next := redirect{to: action{Href: to.String()}, count: r.count + 1, received: time.Now()}
	// Any of an action's headers may be a credential, so none goes to another host.
	if to.Host == from.Host {
		next.to.Header = r.to.Header
	}
	return next, nil
}

// storageRequest is a request to storage, less its address.
type storageRequest struct {
	method      string
	contentType string
	body        []byte
	upload      *secrets.Upload // in place of body
	length      int64           // of upload
}

// sendOnce makes one request to storage, and returns a 2xx response. If storage redirects, the error is the redirect.
func (s *Service) sendOnce(ctx context.Context, address redirect, r storageRequest) (*http.Response, error) {
	request, err := http.NewRequestWithContext(secrets.ToStorage(ctx), r.method, address.to.Href, bytes.NewReader(r.body))
	if err != nil {
		return nil, errBadAddress
	}
	if r.length > 0 {
		request.Body = r.upload
		request.GetBody = nil
		request.ContentLength = r.length
	}
	if r.contentType != "" {
		request.Header.Set("Content-Type", r.contentType)
		request.Header.Set("Accept", mediaType)
	}
	request.Header.Set("User-Agent", userAgent)
	request.Header.Set("Accept-Encoding", "identity")
	for name, value := range address.to.Header {
		request.Header.Set(name, value)
	}

	// The errors of an http.Client would quote the address, or a Location.
	response, err := s.Upstream.HTTP().Transport.RoundTrip(request)
	if err != nil {
		return nil, &url.Error{Op: r.method, URL: "LFS storage", Err: err}
	}
	if response.StatusCode/100 == 2 {
		return response, nil
	}
	response.Body.Close()
	if !slices.Contains(redirectStatuses, response.StatusCode) {
		return nil, &upstream.StatusError{Status: response.StatusCode}
	}
	next, err := address.follow(response.Header.Get("Location"))
	if err != nil {
		return nil, err
	}
	return nil, next
}

// sendAndFollow makes a request with a JSON body or none, and follows storage's redirects.
func (s *Service) sendAndFollow(ctx context.Context, method string, first action, body []byte) (*http.Response, error) {
	address := redirect{to: first}
	for {
		request := storageRequest{method: method, body: body}
		if body != nil {
			request.contentType = mediaType
		}
		response, err := s.sendOnce(ctx, address, request)
		next, redirected := errors.AsType[redirect](err)
		if !redirected {
			return response, err
		}
		address = next
	}
}
