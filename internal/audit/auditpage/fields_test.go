package auditpage

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gitdoor/gitdoor/api"
	"github.com/gitdoor/gitdoor/oid"
)

// fill sets everything that a value holds, each text and number to a new mark.
func fill(v reflect.Value, marks *[]string) {
	mark := 1_000_000 + len(*marks)
	switch {
	case v.Type() == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(time.Unix(int64(mark), 0).UTC()))
		*marks = append(*marks, time.Unix(int64(mark), 0).UTC().Format(time.RFC3339))
	case v.Type() == reflect.TypeFor[oid.ID]():
		id := oid.ID{1, byte(len(*marks))}
		v.Set(reflect.ValueOf(id))
		*marks = append(*marks, id.String())
	case v.Type() == reflect.TypeFor[json.RawMessage]():
		v.SetBytes(fmt.Append(nil, mark))
		*marks = append(*marks, fmt.Sprint(mark))
	case v.Kind() == reflect.String:
		v.SetString(fmt.Sprint(mark))
		*marks = append(*marks, fmt.Sprint(mark))
	case v.CanInt():
		v.SetInt(int64(mark))
		*marks = append(*marks, fmt.Sprint(mark))
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), marks)
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), marks)
	case v.Kind() == reflect.Map:
		key := reflect.New(v.Type().Key()).Elem()
		item := reflect.New(v.Type().Elem()).Elem()
		fill(key, marks)
		fill(item, marks)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, item)
	case v.Kind() == reflect.Struct:
		for f, inner := range v.Fields() {
			if f.IsExported() && f.Tag.Get("json") != "-" {
				fill(inner, marks)
			}
		}
	}
}

func TestEveryFieldOfARecordIsShown(t *testing.T) {
	t.Parallel()
	var record api.Record
	var marks []string
	fill(reflect.ValueOf(&record).Elem(), &marks)
	require.Greater(t, len(marks), 80)

	var shown strings.Builder
	fields := fieldView{maxItems: itemsPerRecordPage, maxBytes: maxFieldBytes}.fields(record)
	require.NoError(t, templates.ExecuteTemplate(&shown, "fields", fields))
	for _, mark := range marks {
		assert.Contains(t, shown.String(), mark)
	}
	assert.NoError(t, templates.ExecuteTemplate(&shown, "step", newEntry(record, api.AuditFilter{}, 1)))
}
