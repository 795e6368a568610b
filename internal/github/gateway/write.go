package gateway

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/internal/secrets"
	"github.com/gitdoor/gitdoor/internal/store"
	"github.com/gitdoor/gitdoor/policy"
)

// asked is a write as REST spells it, before anything is checked.
type asked struct {
	number int // of the issue or pull request
	id     int64
	body   map[string]any
}

// result is GitHub's REST answer to the last change of a write.
type result struct {
	status int
	body   any
}

func (r result) field(key string) any {
	object, _ := r.body.(map[string]any)
	return object[key]
}

// url returns the address of what was written, or "".
func (r result) url() string {
	address, _ := r.field("html_url").(string)
	return address
}

// serveWrite serves a REST request with any method but GET.
func (c *call) serveWrite(ctx context.Context, p path) error {
	name, below, inRepo := p.cutRepo()
	w, values := findRoute(c.r.Method, below)
	if !inRepo {
		w = otherWrite
	}
	done, err := c.write(ctx, w, fmt.Sprintf("%.10s /%.200s", c.r.Method, p), func() (asked, error) {
		if err := c.writeIn(ctx, name); err != nil {
			return asked{}, err
		}
		return c.readRoute(values)
	})
	if err != nil {
		return err
	}
	answer, err := c.fitForSandbox(ctx, c.ownRepo(), done.body, nil)
	if err != nil {
		answer = map[string]any{"html_url": done.url()} // The write was made, so this is a success all the same.
	}
	c.writeJSON(done.status, answer)
	return nil
}

func findRoute(method string, below path) (write, map[string]string) {
	for _, w := range writes {
		routeMethod, pattern, _ := strings.Cut(w.route, " ")
		if values, matches := below.match(pattern); matches && routeMethod == method {
			return w, values
		}
	}
	return otherWrite, nil
}

func (c *call) readRoute(values map[string]string) (asked, error) {
	text, err := c.readBody()
	if err != nil {
		return asked{}, err
	}
	request := asked{body: map[string]any{}}
	if len(bytes.TrimSpace(text)) > 0 {
		if err := c.decode(bytes.NewReader(text), &request.body); err != nil || request.body == nil {
			return asked{}, api.BadRequestf("the body is not a JSON object")
		}
	}
	request.number, _ = strconv.Atoi(values["{number}"])
	request.id, _ = strconv.ParseInt(values["{id}"], 10, 64)
	if label, inPath := values["{name}"]; inPath {
		request.body["labels"] = []string{label}
	}
	return request, nil
}

// write takes a write of either route from its request to its end. read chooses
// the repository, if the token may write there, and returns what was asked.
func (c *call) write(ctx context.Context, w write, name string, read func() (asked, error)) (result, error) {
	c.isWrite = true
	p := &plan{operation: w.operation}
	if err := c.prepare(ctx, p, w, name, read); err != nil {
		return result{}, c.auditRefusal(ctx, p, err)
	}
	if len(p.changes) == 0 { // gh sends an empty edit before some others
		return result{http.StatusOK, p.subject.raw}, nil
	}
	if p.parks {
		return c.writeParking(ctx, p)
	}
	return c.carryOut(ctx, p)
}

// carryOut stores the verdict, and only then sends anything.
func (c *call) carryOut(ctx context.Context, p *plan) (result, error) {
	p.changes = p.changes[p.action.Made:]
	records, err := c.storeVerdict(ctx, p)
	if err != nil {
		return result{}, err
	}
	return c.performAll(secrets.Checked(ctx, p.allowed), p, records)
}

// plan is a write that has been parsed and decided.
type plan struct {
	operation api.Operation // the one that a refusal is about
	subject   subject
	changes   []api.Change
	allowed   secrets.Policy
	found     api.Content
	parks     bool
	action    store.Action // the approved one on which it passes
}

// prepare fills in the plan, or refuses. It only reads upstream.
func (c *call) prepare(ctx context.Context, p *plan, w write, name string, read func() (asked, error)) error {
	if decideOperation(policy.Trusted, w.operation) == deny { // then no class may
		return c.deny(w.operation, name)
	}
	request, err := read()
	if err != nil {
		return err
	}
	in, err := parseInput(w, request)
	if err != nil {
		return err
	}
	in.subject, err = c.subjectOf(ctx, w, request)
	if err != nil {
		return err
	}
	if err := c.chooseRun(in); err != nil {
		return err
	}
	changes, err := c.changes(ctx, w, in)
	if err != nil {
		return err
	}
	if err := c.checkTexts(ctx, p, changes); err != nil {
		return err
	}
	p.subject = in.subject
	p.changes = changes
	if err := c.checkEditIsSighted(ctx, p); err != nil {
		return err
	}
	return c.decide(ctx, p)
}

// parseInput denies a key that the write does not take, unless it is empty, as gh sends many.
func parseInput(w write, request asked) (input, error) {
	takes := strings.Fields(w.keys)
	for _, key := range slices.Sorted(maps.Keys(request.body)) {
		if list, _ := request.body[key].([]any); len(list) > maxNames {
			return input{}, errTooManyNames
		}
		if slices.Contains(takes, key) {
			continue
		}
		// maintainer_can_modify means nothing for a branch of the repository itself.
		if !isEmpty(request.body[key]) && key != "maintainer_can_modify" {
			return input{}, api.Deniedf("the door does not pass %.40q on in this call; leave it out", key)
		}
		delete(request.body, key)
	}
	text, err := json.Marshal(request.body)
	if err != nil {
		return input{}, err
	}
	in := input{id: request.id}
	err = errors.Join(json.Unmarshal(text, &in), json.Unmarshal(text, &in.place))
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return input{}, api.Invalidf("%s cannot be a JSON %s", strings.ToLower(mistyped.Field), mistyped.Value)
	}
	return in, err
}

func isEmpty(value any) bool {
	list, isList := value.([]any)
	return value == nil || value == false || value == "" || (isList && len(list) == 0)
}
