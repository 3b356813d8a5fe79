package testenv_test

import (
	"testing"

	"lockstep/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }
