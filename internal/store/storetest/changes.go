package storetest

import (
	"errors"

	"github.com/stretchr/testify/require"

	"lockstep/internal/store"
)

const changeTable = "lockstep_changes"

func (f *fixture) install(watches ...store.Watch) store.Changes {
	f.Helper()
	changes := f.db.Changes(changeTable)
	statements, err := changes.InstallSQL(f.ctx, watches)
	require.NoError(f, err)
	require.NoError(f, f.db.Execute(f.ctx, statements))
	return changes
}

func (f *fixture) entries(changes store.Changes) []store.Entry {
	f.Helper()
	entries, err := changes.Read(f.ctx, 0, 100)
	require.NoError(f, err)
	return entries
}

func (f *fixture) remove(changes store.Changes, entries ...store.Entry) {
	f.Helper()
	var ids []int64
	for _, entry := range entries {
		ids = append(ids, entry.ID)
	}
	err := changes.Remove(f.ctx, ids)
	for errors.Is(err, store.ErrBusy) && f.ctx.Err() == nil { // on a busy machine
		err = changes.Remove(f.ctx, ids)
	}
	require.NoError(f, err)
}

func rowIDs(entries []store.Entry) (ids [][]string) {
	for _, entry := range entries {
		ids = append(ids, entry.IDs)
	}
	return ids
}

func triggersComeAndGo(f *fixture) {
	byID, whole := f.stock.Watch(), store.Watch{Relation: f.stock.Relation}
	changes := f.db.Changes(changeTable)
	expect := func(wantTable bool, wantMissing ...store.Watch) {
		f.Helper()
		exists, missing, err := changes.Triggers(f.ctx, []store.Watch{byID, whole})
		require.NoError(f, err)
		require.Equal(f, wantTable, exists)
		require.ElementsMatch(f, wantMissing, missing)
	}
	expect(false, byID, whole)
	f.install(byID)
	expect(true, whole)
	f.install(byID, whole)
	expect(true)
	installed, err := changes.Installed(f.ctx)
	require.NoError(f, err)
	require.ElementsMatch(f, []string{byID.Trigger(changeTable), whole.Trigger(changeTable)}, installed)
	first := f.entries(changes)
	require.Equal(f, [][]string{nil, nil}, rowIDs(first), "only a watch's first installation invalidates all rows")
	require.Equal(f, []string{byID.Target(), whole.Target()}, []string{first[0].Target, first[1].Target})

	f.remove(changes, first...)
	f.exec("DELETE FROM items WHERE id = 2")
	require.ElementsMatch(f, [][]string{{"2"}, nil}, rowIDs(f.entries(changes)))

	statements, err := changes.RemoveSQL(f.ctx)
	require.NoError(f, err)
	require.NoError(f, f.db.Execute(f.ctx, statements))
	expect(false, byID, whole)
	f.exec("DELETE FROM items")
	_, err = changes.Read(f.ctx, 0, 1)
	require.ErrorAs(f, err, new(store.Refusal))
}

func triggersRecordOutsideWrites(f *fixture) {
	changes := f.install(f.view("items", "id name", "").Watch())
	f.exec(`INSERT INTO items VALUES (3, 'it''s', 1); UPDATE items SET id = 4 WHERE id = 1;
		UPDATE items SET stock = 0 WHERE id = 4; DELETE FROM items WHERE id = 2`)
	all := f.entries(changes)
	require.Equal(f, [][]string{nil, {"3", "it's"}, {"1", "cup"}, {"4", "cup"}, {"4", "cup"}, {}}, rowIDs(all))

	page, err := changes.Read(f.ctx, all[1].ID, 2)
	require.NoError(f, err)
	require.Equal(f, all[2:4], page)
	pending, err := changes.Pending(f.ctx, []string{"4", "9", "cup"})
	require.NoError(f, err)
	require.ElementsMatch(f, [][]string{nil, {"4", "cup"}}, rowIDs(pending))

	f.remove(changes, all[0], all[2], all[5])
	require.Equal(f, []store.Entry{all[1], all[3], all[4]}, f.entries(changes))
}

func paddedIDsArePending(f *fixture) {
	changes := f.install(f.view("items", "name", "").Watch())
	f.remove(changes, f.entries(changes)...)
	f.exec("INSERT INTO items VALUES (3, '1.50', 1), (4, 'x ', 1), (5, '0.0', 1), (6, '1.51', 1)")
	pending, err := changes.Pending(f.ctx, []string{"1.5", "x", "0"})
	require.NoError(f, err)
	require.ElementsMatch(f, [][]string{{"1.50"}, {"x "}, {"0.0"}}, rowIDs(pending))
}

func fencedWritesAreNotRecorded(f *fixture) {
	changes := f.install(f.stock.Watch(), f.view("items", "name", "").Watch())
	f.remove(changes, f.entries(changes)...)
	fenced := *f.stock
	fenced.FencedFrom = changeTable
	f.apply(change(store.Update, row(&fenced, "1"), "11"), change(store.Update, row(f.stock, "2"), "21"))
	require.ElementsMatch(f, [][]string{{"cup"}, {"2"}, {}}, rowIDs(f.entries(changes)))
}
