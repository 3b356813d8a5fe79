package backend

type binding struct{ Mapping }
