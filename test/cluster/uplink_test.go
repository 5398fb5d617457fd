//go:build cluster

package cluster

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nettb/nettb/internal/lab"
)

// testUplink takes the manual's values, in which shop has three times the weight of blog, at a lower rate.
func (n *node) testUplink(t *testing.T) {
	const rate = 20 * mbit
	shop, blog := n.run(t, "shop/first"), n.run(t, "blog/first")
	n.sh(t, `helm upgrade nettb packaging/chart -n kube-system -f <(echo "$1") --set 'config.limits[0].rate=20mbit'`+awaitRollout,
		documented(t, "yaml", "pod:shop/*"))

	ofBlog := lab.NewMeter()
	for range 4 {
		startTransfer(t, blog.End, n.outside, ofBlog)
	}
	assertThreeQuarters := func(p *pod) {
		up := p.upload(t)
		defer up.stop()
		part := 0.0
		defer func() { t.Logf("%s has %.2f of the uplink", p.target(), part) }()
		await(t, "shop to have three quarters", func() bool {
			from := time.Now()
			time.Sleep(2 * time.Second)
			own, other := up.Bytes(from, time.Now()), ofBlog.Bytes(from, time.Now())
			assert.LessOrEqual(t, own+other, most(rate, time.Since(from)))
			part = float64(own) / float64(own+other)
			return part > 0.68 && part < 0.82 && float64(own+other) > rate/8
		})
	}
	assertThreeQuarters(shop)
	assertThreeQuarters(n.run(t, "shop/second"))
}
