// Package bpf holds the kernel program, and the Go types that are generated from its C types.
// It is not part of the stable API: use package loader.
package bpf

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"sync"
)

//go:generate go tool bpf2go -cc clang-19 -strip llvm-strip-19 -target bpfel -tags linux -output-stem nettb -type bucket -type flow_key -type flow_lease -type counters -type count -type clock -type scale -type table_scale -type entry -type address -type address_key -type level -type family -type field -type qdisc -type per -type framing -type params -type grouping -type share_params -type quota -type over -type quota_scale -type window -type window_kind -type usage -type ring -type subscriber -type subscriber_direction -type subscriber_scale -type plan_flag -type parent -type parent_scale Nettb nettb.c -- -mcpu=v3 -O2 -Wall -Werror -I/usr/include/x86_64-linux-gnu -I/usr/include/aarch64-linux-gnu
//go:generate go tool bpf2go -cc clang-19 -strip llvm-strip-19 -target bpfel -tags linux -output-stem plain -no-global-types Plain plain.c -- -mcpu=v3 -O2 -Wall -Werror -I/usr/include/x86_64-linux-gnu -I/usr/include/aarch64-linux-gnu

// Build identifies the programs that this binary carries.
var Build = sync.OnceValue(func() string {
	sum := sha256.Sum256(slices.Concat(_NettbBytes, _PlainBytes, _RedirectBytes, _LatencyBytes))
	return hex.EncodeToString(sum[:6])
})
