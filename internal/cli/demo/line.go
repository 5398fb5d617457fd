package demo

import (
	"context"
	"errors"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/service/follow"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

// lineStep is a rate that the line carries for a while.
type lineStep struct {
	rate   uint64
	length time.Duration
}

func lineScript() script {
	var limit policy.Limit
	_ = limit.Set("rate", "auto") // which is a rate
	return script{
		name: "line", title: "Follow a line: the router is now a modem, at 20, 10 and 20 Mbit/s", limit: &limit,
		line:    []lineStep{{20 * mbit, 1200 * time.Millisecond}, {10 * mbit, 1200 * time.Millisecond}, {20 * mbit, 3600 * time.Millisecond}},
		senders: []sender{{}}, settle: time.Second, length: 6 * time.Second, slot: 150 * time.Millisecond, chartRate: 10 * mbit,
		moral: "The sender's rate follows, so the modem's 500 ms of queue stay empty.",
	}
}

// modem is a queue of half a second on the router's way out.
func (s *stage) modem(rate uint64) *netlink.Tbf {
	const burstBytes = 16 << 10
	return &netlink.Tbf{
		QdiscAttrs: netlink.QdiscAttrs{LinkIndex: s.network.RouterOut.Index, Parent: netlink.HANDLE_ROOT, Handle: netlink.MakeHandle(1, 0)},
		Rate:       rate / 8, Limit: uint32(rate / 8 / 2), Buffer: netlink.Xmittime(rate/8, burstBytes),
	}
}

// hasModem reports whether the kernel has the qdisc for one, and the process may open the packet socket that follows it.
func (s *stage) hasModem() (bool, error) {
	socket, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return false, nil // the other scenes do without
	}
	_ = unix.Close(socket)
	router := s.network.RouterOut.Netlink
	if err := router.QdiscAdd(s.modem(mbit)); errors.Is(err, unix.ENOENT) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	return true, router.QdiscDel(s.modem(mbit))
}

// measureLine plays a scene while the line changes, and does the service's part in it.
func (s *stage) measureLine(ctx context.Context, script script, limit loader.Status) (Scene, error) {
	router := s.network.RouterOut.Netlink
	if err := router.QdiscReplace(s.modem(script.line[0].rate)); err != nil {
		return Scene{}, err
	}
	playing, stop := context.WithCancel(ctx)
	var beside errgroup.Group
	beside.Go(func() error {
		return s.network.Sender.Do(func() (failure error) {
			follow.Run(playing, s.loader, limit.ID, func(err error) { failure = err })
			return failure
		})
	})
	beside.Go(func() error {
		for _, step := range script.line {
			if err := router.QdiscReplace(s.modem(step.rate)); err != nil {
				return err
			}
			select {
			case <-playing.Done():
			case <-time.After(step.length):
			}
		}
		return nil
	})
	scene, err := s.measure(ctx, script)
	stop()
	return scene, errors.Join(err, beside.Wait(), router.QdiscDel(s.modem(mbit)))
}
