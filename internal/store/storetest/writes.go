package storetest

import (
	"database/sql"
	"errors"
	"time"

	"github.com/stretchr/testify/require"

	"lockstep/internal/store"
)

func writesShowStored(f *fixture) {
	view := f.view("items", "id", "stock name")
	one, two, three := forUpdate(view, "1"), forUpdate(view, "2"), forUpdate(view, "3")
	tx := f.begin(nil, one)
	require.NoError(f, tx.Load([]*store.Row{two, three}))
	require.Equal(f, values("10", "cup"), one.Values)
	require.Equal(f, append(values("20"), sql.NullString{}), two.Values)
	require.Nil(f, three.Values)

	update := change(store.Update, one, "007", "")
	update.Values[1].Valid = false
	f.write(tx, update, change(store.Delete, two), change(store.Insert, three, "30", "jug"))
	require.Equal(f, append(values("7"), sql.NullString{}), one.Values)
	require.Nil(f, two.Values)
	require.Equal(f, values("30", "jug"), three.Values)
	f.commit(tx)
	for _, r := range []*store.Row{one, two, three} {
		require.Equal(f, r.Values, f.read(view, r.IDs))
	}
}

func blindWritesFindTheirRows(f *fixture) {
	blind := func(id, stock string) store.Change {
		c := change(store.Update, row(f.stock, id), stock)
		c.Plain, c.Unordered, c.Blind = true, true, true
		return c
	}
	tx, err := f.db.Begin(f.ctx, nil, nil, false)
	require.NoError(f, err)
	defer tx.Close()
	write := func(changes ...store.Change) error {
		for {
			if err := tx.Write(changes); !errors.Is(err, store.ErrSlow) { // as on a busy machine
				return err
			}
			require.NoError(f, tx.Undo())
		}
	}
	require.ErrorIs(f, write(blind("1", "11"), blind("3", "5")), store.ErrUntouched)
	require.NoError(f, tx.Undo())
	require.NoError(f, write(blind("1", "10"), blind("2", "21")), "a row that keeps its value is found")
	require.NoError(f, tx.Commit(time.Now().Add(timeout)))
	require.Equal(f, values("10"), f.read(f.stock, "1"))
	require.Equal(f, values("21"), f.read(f.stock, "2"))
}

func undoStopsAtKeep(f *fixture) {
	tx := f.begin(nil)
	f.write(tx, change(store.Update, row(f.stock, "1"), "11"))
	tx.Keep()
	require.NoError(f, tx.Undo())
	f.write(tx, change(store.Update, row(f.stock, "1"), "12"), change(store.Delete, row(f.stock, "2")))
	require.NoError(f, tx.Undo())
	f.commit(tx)

	tx = f.begin(nil)
	f.write(tx, change(store.Update, row(f.stock, "1"), "13"))
	tx.Keep()
	tx.Close()
	require.Equal(f, values("11"), f.read(f.stock, "1"))
	require.Equal(f, values("20"), f.read(f.stock, "2"))
}

func refusalSparesKeptWork(f *fixture) {
	f.exec("CREATE TABLE parts (id bigint PRIMARY KEY, item bigint REFERENCES items DEFERRABLE INITIALLY DEFERRED)")
	tx := f.begin(nil)
	f.write(tx, change(store.Update, row(f.stock, "1"), "11"))
	tx.Keep()
	for name, bad := range map[string]store.Change{
		"check":                change(store.Update, row(f.stock, "2"), "-1"),
		"duplicate":            change(store.Insert, row(f.stock, "2"), "5"),
		"not null":             change(store.Insert, row(f.view("items", "id", "name"), "3"), "jug"),
		"deferred foreign key": change(store.Insert, row(f.view("parts", "id", "item"), "1"), "99"),
	} {
		err := tx.Write([]store.Change{change(store.Update, row(f.stock, "1"), "12"), bad})
		require.ErrorAs(f, err, new(store.Refusal), name)
		require.NoError(f, tx.Undo(), name)
	}
	f.write(tx, change(store.Update, row(f.stock, "2"), "21"))
	f.commit(tx)
	require.Equal(f, values("11"), f.read(f.stock, "1"))
	require.Equal(f, values("21"), f.read(f.stock, "2"))
}

func writeReachesOneRow(f *fixture) {
	f.exec("CREATE TABLE twins (id bigint, n integer); INSERT INTO twins VALUES (1, 1), (1, 2)")
	twins := f.view("twins", "id", "n")
	twin := row(twins, "1")
	_, err := f.db.Read(f.ctx, nil, []*store.Row{twin})
	require.NoError(f, err)
	require.True(f, twin.Ambiguous)

	require.ErrorIs(f, f.refuse(change(store.Update, twin, "5")), store.ErrOtherRows)
	require.ErrorIs(f, f.refuse(change(store.Delete, twin)), store.ErrOtherRows)
	require.ErrorIs(f, f.refuse(change(store.Insert, twin, "5")), store.ErrOtherRows)
	require.ErrorIs(f, f.refuse(change(store.Update, row(twins, "2"), "5")), store.ErrUntouched)
	require.ErrorIs(f, f.refuse(change(store.Delete, row(twins, "2"))), store.ErrUntouched)
	require.Equal(f, values("3"), f.read(f.queryView("SELECT id, sum(n) AS n FROM twins GROUP BY id", "n"), "1"))
}

var oddTexts = []string{"", " ", "a", "A", "a ", "NULL", "it's", `"`, `\`, `\'`, "{a,b}", "%s ? $1", "'); --", "/*", "a\nb", "é😀"}

func oddTextStaysText(f *fixture) {
	f.exec(`CREATE TABLE "Odd one" (a text, "B?" text, "v'%s" text, PRIMARY KEY (a, "B?"))`)
	view := f.view("Odd one", "a B?", "v'%s")
	var inserts, updates []store.Change
	for _, text := range oddTexts {
		inserts = append(inserts, change(store.Insert, row(view, text, text), "old"))
		updates = append(updates, change(store.Update, row(view, text, text), text))
	}
	f.apply(inserts...)
	f.apply(updates...)
	for _, text := range oddTexts {
		require.Equal(f, values(text), f.read(view, text, text))
	}
	require.Nil(f, f.read(view, "a", "A"))
}

func binaryKeepsBytes(f *fixture) {
	f.exec("CREATE TABLE files (id bigint PRIMARY KEY, body " + f.BinaryType + "); INSERT INTO files VALUES (1, NULL)")
	view := f.view("files", "id", "body")
	require.True(f, view.Columns[0].Binary)
	require.Equal(f, []sql.NullString{{}}, f.read(view, "1"))
	every := make([]byte, 256)
	for i := range every {
		every[i] = byte(i)
	}
	for _, body := range []string{string(every), "", `\x41`, "1234"} {
		f.apply(change(store.Update, row(view, "1"), body))
		require.Equal(f, values(body), f.read(view, "1"))
	}
}
