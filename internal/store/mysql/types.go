package mysql

import (
	"database/sql"
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"lockstep/internal/mapping/keypattern"
	"lockstep/internal/store"
)

// integers has the narrowest id type that holds each integer type.
var integers = map[string]keypattern.Type{
	"tinyint": keypattern.Int16, "tinyint unsigned": keypattern.Int16, "smallint": keypattern.Int16, "year": keypattern.Int16,
	"smallint unsigned": keypattern.Int32, "mediumint": keypattern.Int32, "mediumint unsigned": keypattern.Int32, "int": keypattern.Int32,
	"int unsigned": keypattern.Int64, "bigint": keypattern.Int64, "bigint unsigned": keypattern.Decimal, "bit": keypattern.Decimal,
}

var (
	textTypes   = strings.Fields("char varchar tinytext text mediumtext longtext enum inet4 inet6")
	binaryTypes = strings.Fields("binary varbinary tinyblob blob mediumblob longblob vector geometry point linestring polygon " +
		"multipoint multilinestring multipolygon geometrycollection geomcollection")
)

// newColumn takes a type as information_schema gives it: its name, and its whole declaration.
func newColumn(name, typeName, declared, collation string) store.Column {
	c := store.Column{Name: name, Type: typeName, Collation: collation, Shape: declared, Binary: slices.Contains(binaryTypes, typeName), IsEnum: typeName == "enum"}
	if strings.HasSuffix(typeName, "int") && strings.Contains(declared, "unsigned") {
		c.Type += " unsigned"
	}
	switch {
	case integers[c.Type] != 0:
		c.IDType = integers[c.Type]
	case c.Type == "decimal":
		c.IDType = keypattern.Decimal
	case c.Type == "date":
		c.IDType = keypattern.Date
	case c.Type == "uuid", declared == "binary(16)":
		c.IDType = keypattern.UUID
	case c.Type == "varbinary":
		c.IDType = keypattern.Text
	case !slices.Contains(textTypes, c.Type):
	case strings.HasSuffix(collation, "_nopad_bin"), strings.HasSuffix(collation, "_0900_bin"):
		c.IDType = keypattern.Text
	case strings.HasSuffix(collation, "_bin"):
		c.IDType = keypattern.Padded
	default: // Only the server knows which spellings are equal.
		c.IDType, c.Inexact = keypattern.Text, true
	}
	c.IsID = c.IDType != 0
	return c
}

func quoteName(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

func nameOf(c store.Column) string { return quoteName(c.Name) }

var escaper = strings.NewReplacer("'", "''", `\`, `\\`, "\x00", `\0`)

// quote is for the proxy's own sessions, whose sql_mode and character set are known.
func quote(text string) string { return "'" + escaper.Replace(text) + "'" }

// quoteForScript reads the same in any session.
func quoteForScript(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return r == '\\' || r < ' ' || r > '~' }) {
		return "_utf8mb4 " + quoteBytes(text)
	}
	return quote(text)
}

func quoteBytes(bytes string) string { return "x'" + hex.EncodeToString([]byte(bytes)) + "'" }

// idText is the expression for a key column's id, given that for the column.
func idText(c store.Column, column string) string {
	switch {
	case c.IDType == keypattern.UUID && c.Binary:
		return "LOWER(INSERT(INSERT(INSERT(INSERT(HEX(" + column + "), 9, 0, '-'), 14, 0, '-'), 19, 0, '-'), 24, 0, '-'))"
	case integers[c.Type] != 0: // without ZEROFILL's zeros, and not as bits
		return column + " + 0"
	}
	return column
}

// idLiteral never leaves a conversion to the server, which would read 20abc as 20. An id that is no value of the type is NULL.
func idLiteral(c store.Column, id string) string {
	canonical, ok := c.IDType.Canonical([]byte(id))
	switch id = string(canonical); {
	case !ok:
		return "NULL"
	case integers[c.Type] != 0, c.IDType == keypattern.Decimal:
		return id
	case c.IDType == keypattern.UUID && c.Binary:
		return "x'" + strings.ReplaceAll(id, "-", "") + "'"
	case c.Binary:
		return quoteBytes(id)
	}
	// The server refuses to compare a column with a character that its set lacks.
	if charset, _, _ := strings.Cut(c.Collation, "_"); charset != "" && charset != "utf8mb4" && utf8.RuneCountInString(id) != len(id) {
		return "CONVERT(" + quote(id) + " USING " + charset + ") COLLATE " + c.Collation
	}
	return quote(id)
}

// valueSQL is the expression for a column's value, which readValue finishes.
func valueSQL(c store.Column) string {
	switch c.Type {
	case "float": // It would print six digits.
		return nameOf(c) + " + 0e0"
	case "double": // The driver would print it its own way.
		return "CONCAT(" + nameOf(c) + ")"
	case "bit":
		return nameOf(c) + " + 0"
	}
	return nameOf(c)
}

func readValue(c store.Column, value *sql.NullString) {
	if c.Type != "float" || !value.Valid {
		return
	}
	number, _ := strconv.ParseFloat(value.String, 32)
	format := byte('f')
	if size := math.Abs(number); size != 0 && (size < 1e-4 || size >= 1e15) {
		format = 'e'
	}
	value.String = strconv.FormatFloat(number, format, -1, 32)
}

func isWholeNumber(text string) bool {
	if text != "" && (text[0] == '+' || text[0] == '-') {
		text = text[1:]
	}
	return text != "" && len(text) <= 40 && !strings.ContainsFunc(text, func(r rune) bool { return r < '0' || r > '9' })
}

// valueLiteral refuses what even a strict server would turn into another value.
func valueLiteral(c store.Column, value sql.NullString) (string, error) {
	bare := strings.TrimSpace(value.String)
	switch {
	case !value.Valid:
		return "NULL", nil
	case c.Binary:
		return quoteBytes(value.String), nil
	case !utf8.ValidString(value.String):
		return "", store.Refusal(fmt.Sprintf("column %q holds text, and the value is not valid UTF-8", c.Name))
	case integers[c.Type] != 0:
		if !isWholeNumber(bare) {
			return "", store.Refusal(fmt.Sprintf("column %q holds integers, and the value is none", c.Name))
		}
		return bare, nil
	case (c.IsEnum || c.Type == "set") && isWholeNumber(bare) && !strings.Contains(c.Shape, quote(value.String)):
		return "", store.Refusal(fmt.Sprintf("column %q has no such label", c.Name))
	}
	return quote(value.String), nil
}
