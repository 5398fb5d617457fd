package loader_test

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"syscall"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

// Limit an interface, see what the limit does to some traffic, and clear it. This needs root.
func Example() {
	err := inThrowawayNetwork(func(stateDir string, send func(packets int) error) error {
		ctx := context.Background()
		limits := loader.New(loader.Options{StateDir: stateDir})
		eth0 := policy.Target{Interface: "eth0"}

		// A bucket of 100,000 bytes, which refills too slowly to matter here.
		limit := policy.Limit{Mode: policy.Police}
		limit.Shared.Rate = policy.Rate{PerSecond: 1000}
		limit.Shared.Burst = policy.Size{Amount: 100_000, Unit: policy.Bytes}
		if err := limits.Set(ctx, eth0, policy.Egress, limit); err != nil {
			return err
		}
		if err := send(100); err != nil {
			return err
		}

		found, err := limits.Status(ctx, eth0)
		if err != nil {
			return err
		}
		for _, status := range found {
			stats, err := limits.Stats(status)
			if err != nil {
				return err
			}
			fmt.Println(status.Target, status.Direction, status.Limit.Shared.Rate, status.State)
			fmt.Println(stats.Passed.Packets, "passed,", stats.Dropped.Packets, "dropped")
		}

		changes, err := limits.Clear(ctx, found...)
		for _, change := range changes {
			fmt.Println(change.Action, change.Target)
		}
		return err
	})
	if err != nil {
		fmt.Println(err)
	}
	// Output:
	// eth0 egress 1kbit enforced
	// 67 passed, 33 dropped
	// remove eth0
}

// inThrowawayNetwork runs work in a namespace whose eth0 is a veth, with a state folder of its own.
// send sends packets of 1,514 bytes there.
func inThrowawayNetwork(work func(stateDir string, send func(packets int) error) error) error {
	network, err := lab.Pair(lab.Options{Silent: true})
	if err != nil {
		return fmt.Errorf("%w; this example needs root", err)
	}
	defer network.Close()
	stateDir, err := os.MkdirTemp("", "nettb-example-")
	if err != nil {
		return err
	}
	defer func() {
		_ = syscall.Unmount(filepath.Join(stateDir, "bpf"), syscall.MNT_DETACH)
		_ = os.RemoveAll(stateDir)
	}()
	send := func(packets int) error {
		_, err := lab.UDP{Size: 1514, Count: packets}.Send(context.Background(), network.Sender, netip.AddrPortFrom(network.Receiver.IPv4, 9))
		return err
	}
	return network.Sender.Do(func() error { return work(stateDir, send) })
}
