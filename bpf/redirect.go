package bpf

import (
	"crypto/sha256"
	"encoding/hex"
	"sync"
)

//go:generate go tool bpf2go -cc clang-19 -strip llvm-strip-19 -target bpfel -tags linux -output-stem redirect -no-global-types Redirect redirect.c -- -mcpu=v3 -O2 -Wall -Werror -I/usr/include/x86_64-linux-gnu -I/usr/include/aarch64-linux-gnu

// RedirectBuild identifies the redirect's programs that this binary carries.
var RedirectBuild = sync.OnceValue(func() string {
	sum := sha256.Sum256(_RedirectBytes)
	return hex.EncodeToString(sum[:6])
})
