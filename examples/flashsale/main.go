// Flashsale runs one sale with plain cache-aside and again through Lockstep, and reports what it saw.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"sync/atomic"
	"text/tabwriter"

	"golang.org/x/sync/errgroup"
)

const (
	units  = 100
	buyers = 1000
	atOnce = 50
)

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	fmt.Fprintf(out, "%d buyers, %d at a time, for %d units\n\n", buyers, atOnce, units)
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "shop\tsold\toversold\tstale reads\tleft in the row")
	for _, setup := range []struct {
		name string
		open opener
	}{{"cache-aside", openCacheAside}, {"lockstep", openProxied}} {
		seen, err := observe(ctx, setup.open)
		if err != nil {
			return fmt.Errorf("running the %s sale: %w", setup.name, err)
		}
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%d\n", setup.name, seen.sold, max(seen.sold-units, 0), seen.staleReads, seen.left)
	}
	return table.Flush()
}

type outcome struct{ sold, staleReads, left int64 }

// sell has each buyer look at the stock and then try to buy.
func sell(ctx context.Context, s shop) (outcome, error) {
	var sold, stale atomic.Int64
	crowd, ctx := errgroup.WithContext(ctx)
	crowd.SetLimit(atOnce)
	for range buyers {
		crowd.Go(func() error {
			atMost := units - sold.Load()
			shown, err := s.stock(ctx)
			if err != nil {
				return err
			}
			if shown > atMost {
				stale.Add(1)
			}
			bought, err := s.buy(ctx)
			if bought {
				sold.Add(1)
			}
			return err
		})
	}
	err := crowd.Wait()
	return outcome{sold: sold.Load(), staleReads: stale.Load()}, err
}
