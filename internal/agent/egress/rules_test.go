package egress

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWhereACommandMayConnect(t *testing.T) {
	host := func(text string) Host {
		parsed, err := ParseHost(text)
		require.NoError(t, err)
		return parsed
	}
	rules := Rules{
		Door:    host("127.0.0.1:8417"),
		GitHub:  []Host{host("github.example:443")},
		Allowed: []Host{Internet, host("wiki.corp.example"), host("localhost:11434"), host("api.github.example")},
	}
	const public = "203.0.113.9"
	for _, c := range []struct{ target, address, refusal string }{
		{"127.0.0.1:8417", "127.0.0.1", ""},
		{"localhost:11434", "127.0.0.1", ""},
		{"packages.example:443", public, ""},
		{"wiki.corp.example:443", "10.0.0.5", ""},
		{"GitHub.example.:22", public, "is GitHub"},
		{"api.github.example:443", public, "is GitHub"},
		{public + ":443", public, "not a name"},
		{"localhost:8418", "127.0.0.1", "this machine"},
		{"trick.example:8418", "127.0.0.1", "this machine"},
		{"db.corp.example:5432", "10.0.0.6", "private network"},
		{"wiki.corp.example:80", "169.254.0.7", "no command may reach"},
	} {
		err := rules.CheckHost(host(c.target))
		if err == nil {
			err = rules.checkAddress(host(c.target), netip.MustParseAddr(c.address), nil)
		}
		if c.refusal == "" {
			assert.NoError(t, err, c.target)
		} else {
			assert.ErrorContains(t, err, c.refusal, c.target)
		}
	}
	narrow := Rules{Allowed: []Host{host("*.example.com")}}
	assert.NoError(t, narrow.CheckHost(host("a.example.com:443")))
	assert.ErrorContains(t, narrow.CheckHost(host("notexample.com:443")), "--allow-host")
}
