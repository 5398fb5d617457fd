package cni

import (
	"fmt"
	"strings"
	"testing"

	"github.com/containernetworking/cni/pkg/skel"
	"github.com/containernetworking/cni/pkg/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/policy"
)

func describe(limits map[policy.Direction]policy.Limit, direction policy.Direction) string {
	var words []string
	say := func(settings []policy.Setting) {
		for _, setting := range settings {
			words = append(words, setting.Key+"="+strings.Join(setting.Values, ","))
		}
	}
	say(limits[direction].Settings())
	for _, rule := range limits[direction].Rules {
		words = append(words, rule.Name+":")
		say(rule.Settings())
	}
	return strings.Join(words, " ")
}

func TestConfigBecomesLimits(t *testing.T) {
	const annotated = `"runtimeConfig": {"bandwidth": {"IngressRate": 2000000, "IngressBurst": 4294967295, "EgressRate": 1000000, "EgressBurst": 4294967295}}`
	for _, c := range []struct{ name, keys, egress, ingress string }{
		{"nothing", ``, "", ""},
		{"zeros", `"egressRate": 0, "egressBurst": 0, "ingressRate": 0, "flowRate": 0`, "", ""},
		{"null from the runtime", `"runtimeConfig": {"bandwidth": null}`, "", ""},
		{"a rate alone", `"egressRate": 10000000`, "rate=10mbit", ""},
		{"bursts are bits", `"ingressRate": 400000000000, "ingressBurst": 524288`, "", "rate=400gbit burst=64KiB"},
		{"capitals from the runtime", annotated, "rate=1mbit", "rate=2mbit"},
		{"made-up bursts", `"egressRate": 1000, "egressBurst": 34359738359, "ingressBurst": 2147483647`, "rate=1kbit", ""},
		{"the top level wins as a whole", `"egressRate": 5000000, ` + annotated, "rate=5mbit", ""},
		{"a top-level zero wins", `"egressRate": 0, ` + annotated, "", ""},
		{"a flow rate alone", `"flowRate": 500000`, "flow-rate=500kbit", "flow-rate=500kbit"},
		{"a flow rate beside annotations", `"flowRate": 500000, ` + annotated, "rate=1mbit flow-rate=500kbit", "rate=2mbit flow-rate=500kbit"},
		{"subnets alone", `"unshapedSubnets": ["10.0.0.0/8"]`, "", ""},
		{
			"unshaped subnets", `"unshapedSubnets": ["10.0.0.0/8", "fd00::/8"], "shapedSubnets": [], ` + annotated,
			"rate=1mbit unshaped: dst=10.0.0.0/8,fd00::/8 exempt=true", "rate=2mbit unshaped: src=10.0.0.0/8,fd00::/8 exempt=true",
		},
		{
			"shaped subnets", `"shapedSubnets": ["10.0.0.0/8"], "egressRate": 1000000`,
			"rate=1mbit shaped: dst=10.0.0.0/8 unshaped: dst=0.0.0.0/0,::/0 exempt=true", "",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			conf, err := readConfig([]byte("{" + c.keys + "}"))
			require.NoError(t, err)
			assert.Equal(t, c.egress, describe(conf.limits, policy.Egress))
			assert.Equal(t, c.ingress, describe(conf.limits, policy.Ingress))
			_, hasIngress := conf.limits[policy.Ingress]
			assert.Equal(t, c.ingress != "", hasIngress)
		})
	}
}

func TestBadConfigNamesItsKey(t *testing.T) {
	for keys, message := range map[string]string{
		`"egressRate": "10M"`: "egressRate is a JSON string: write a whole number of bits",
		`"runtimeConfig": {"bandwidth": {"ingressRate": -1}}`: "ingressRate is a JSON number -1",
		`"egressRate": 999`:                                     "egressRate 999bit",
		`"flowRate": 2000000000000`:                             "flowRate 2tbit",
		`"ingressBurst": 8000`:                                  "ingressBurst 1kB has no rate",
		`"unshapedSubnets": "10.0.0.0/8"`:                       "unshapedSubnets is a JSON string: write a list",
		`"unshapedSubnets": ["10.0.0.0/33"]`:                    "unshapedSubnets 10.0.0.0/33",
		`"shapedSubnets": ["none"], "egressRate": 1000`:         "shapedSubnets none",
		`"shapedSubnets": ["::/0"], "unshapedSubnets": ["::1"]`: "both set",
		`"stateDir": "nettb"`:                                   "stateDir nettb is relative",
	} {
		_, err := readConfig([]byte("{" + keys + "}"))
		var refusal *types.Error
		require.ErrorAs(t, err, &refusal, keys)
		assert.Equal(t, types.ErrInvalidNetworkConfig, refusal.Code, keys)
		assert.Contains(t, refusal.Msg, message)
	}
}

func TestEveryPodHasAValidName(t *testing.T) {
	const named = "K8S_POD_NAMESPACE=%s;K8S_POD_NAME=%s"
	id := strings.Repeat("a", 300)
	for args, want := range map[string]string{
		fmt.Sprintf(named, "shop", "web-0"):                     "shop/web-0",
		"TOKEN=YQ==;odd;" + fmt.Sprintf(named, "shop", "web-0"): "shop/web-0",
		fmt.Sprintf(named, "shop", "web/0"):                     "cni/" + id[:64],
		fmt.Sprintf(named, "shop", "\x1b[2J"):                   "cni/" + id[:64],
		"K8S_POD_NAME=web":                                      "cni/" + id[:64],
		"":                                                      "cni/" + id[:64],
	} {
		pod := podOf(&skel.CmdArgs{ContainerID: id, IfName: "eth0", Args: args}, network{})
		target, err := policy.ParseTarget(pod.Target().String())
		require.NoError(t, err)
		assert.Equal(t, policy.Target{Kind: policy.Pod, Owner: want}, target)
	}
}
