package postgres

import (
	"database/sql"
	"slices"
	"strconv"

	"github.com/lib/pq"
)

// arrayText is the only way by which a client's text enters a statement. Parameters would
// limit a round trip to one statement.
func arrayText(values []sql.NullString) string {
	array := pq.Array(values)
	if !slices.ContainsFunc(values, func(v sql.NullString) bool { return !v.Valid }) { // This form needs no reflection.
		plain := make([]string, len(values))
		for i, value := range values {
			plain[i] = value.String
		}
		array = pq.Array(plain)
	}
	encoded, _ := array.Value() // It cannot fail on these elements.
	return pq.QuoteLiteral(encoded.(string))
}

func arrayLiteral(values []sql.NullString, elementType string) string {
	return arrayText(values) + "::" + elementType + "[]"
}

func texts(items ...string) []sql.NullString {
	values := make([]sql.NullString, len(items))
	for i, item := range items {
		values[i] = sql.NullString{String: item, Valid: true}
	}
	return values
}

func numbers(items ...int64) []sql.NullString {
	values := make([]sql.NullString, len(items))
	for i, item := range items {
		values[i] = sql.NullString{String: strconv.FormatInt(item, 10), Valid: true}
	}
	return values
}
