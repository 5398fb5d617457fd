//go:build ignore

/* The limiter again, for the plain limit that most users have: a rate, a flow rate and share-by.
 *
 * Every member of struct setup that is not volatile is 0 here, so the compiler leaves its feature
 * out. Most of what remains can be inlined, which saves a shaped packet a sixth of its
 * instructions. Go picks this object whenever it can, as it is also quicker to read. */
#define PLAIN

/* What few packets need stays apart, so that the verifier reads it only once. */
#include "address.h"
#include "flow.h"
#include "handback.h"
#include "nat.h"
#include "parse.h"
#include "renew.h"

#undef __noinline
#define __noinline static __always_inline __attribute__((unused))

#include "nettb.c"
