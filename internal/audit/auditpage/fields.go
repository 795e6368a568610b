package auditpage

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/gitdoor/gitdoor/oid"
)

// Fields are found by reflection, so that one which is added to a record or a run
// is shown even before the page has words for it.

// field is one of a struct's values under its JSON name, such as "binding.login".
type field struct {
	Name  string
	Lines []line // one for each shown item of a list
	From  int    // the number of the first shown item, from 1
	To    int
	Total int
}

// line is an item of a list, or a single value.
type line []cell

// cell is a commit or a text, with its name if it is part of something larger.
type cell struct {
	Name   string
	Commit oid.ID
	Text   []piece
}

// fieldView says how much of a value to show.
type fieldView struct {
	except   []string // names to leave out
	page     int      // of each list that needs more than one, from 0
	maxItems int
	maxBytes int
}

// fields returns those of a struct's fields that are not empty.
func (v fieldView) fields(value any) []field {
	var fields []field
	for _, m := range membersOf(reflect.ValueOf(value)) {
		if !slices.Contains(v.except, m.name) {
			fields = append(fields, v.flatten(m)...)
		}
	}
	return fields
}

func (v fieldView) flatten(m member) []field {
	if m.isList() {
		return []field{v.list(m)}
	}
	if m.isSingle() {
		return []field{{Name: m.name, Lines: []line{v.cells(member{value: m.value})}}}
	}
	var fields []field
	for _, inner := range membersOf(m.value) {
		fields = append(fields, v.flatten(member{m.name + "." + inner.name, inner.value})...)
	}
	return fields
}

func (v fieldView) list(m member) field {
	total := m.value.Len()
	lastPage := max(total-1, 0) / v.maxItems
	from := min(v.page, lastPage) * v.maxItems
	f := field{Name: m.name, From: from + 1, To: min(from+v.maxItems, total), Total: total}
	for i := from; i < f.To; i++ {
		f.Lines = append(f.Lines, v.cells(member{value: reflect.Indirect(m.value.Index(i))}))
	}
	return f
}

// cells lays a value out on one line.
func (v fieldView) cells(m member) line {
	var cells line
	switch {
	case m.isSingle():
		cells = append(cells, v.cell(m))
	case m.isList():
		for _, item := range m.value.Seq2() {
			cells = append(cells, v.cells(member{m.name, reflect.Indirect(item)})...)
		}
	default:
		for _, inner := range membersOf(m.value) {
			cells = append(cells, v.cells(inner)...)
		}
	}
	return cells
}

func (v fieldView) cell(m member) cell {
	var text string
	switch value := m.value.Interface().(type) {
	case oid.ID:
		return cell{Name: m.name, Commit: value}
	case time.Time:
		text = value.UTC().Format(time.RFC3339Nano)
	case json.RawMessage:
		text = string(value)
	default:
		text = fmt.Sprint(value)
	}
	return cell{Name: m.name, Text: storedUpTo(text, v.maxBytes)}
}

// member is a field of a struct, or an item of a map.
type member struct {
	name  string
	value reflect.Value
}

func (m member) isList() bool {
	return m.value.Kind() == reflect.Slice && m.value.Type() != reflect.TypeFor[json.RawMessage]()
}

func (m member) isSingle() bool {
	kind := m.value.Kind()
	isGroup := kind == reflect.Map || kind == reflect.Struct && m.value.Type() != reflect.TypeFor[time.Time]()
	return !isGroup && !m.isList()
}

// membersOf returns what is not empty in a struct or a map.
func membersOf(value reflect.Value) []member {
	var members []member
	if value.Kind() == reflect.Map {
		for key, item := range value.Seq2() {
			members = append(members, member{fmt.Sprint(key), item})
		}
		slices.SortFunc(members, func(a, b member) int { return strings.Compare(a.name, b.name) })
		return members
	}
	for _, f := range reflect.VisibleFields(value.Type()) {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		inner := value.FieldByIndex(f.Index)
		isEmpty := inner.IsZero() || inner.Kind() == reflect.Slice && inner.Len() == 0
		if name != "" && name != "-" && !isEmpty {
			members = append(members, member{name, reflect.Indirect(inner)})
		}
	}
	return members
}
