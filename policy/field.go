package policy

import (
	"fmt"
	"strconv"
	"strings"
)

// A field ties a setting's key to the place where its value is kept.
type field struct {
	key string
	set func(values []string) error
	get func() []string // empty when not set
}

func valueField[T comparable](key string, dst *T, parse func(string) (T, error)) field {
	return field{
		key: key,
		set: func(values []string) error {
			if len(values) > 1 {
				return refuse(strings.Join(values, ","), "is a list: write one value")
			}
			text := strings.Join(values, "")
			if strings.TrimSpace(text) == "" {
				return refuseEmpty(text)
			}
			return assignOptional(dst, text, parse)
		},
		get: func() []string {
			var zero T
			if *dst == zero {
				return nil
			}
			return []string{fmt.Sprint(*dst)}
		},
	}
}

// rateField empties the whole bucket when its rate is removed.
func rateField(key string, bucket *Bucket) field {
	rate := valueField(key, &bucket.Rate, ParseRate)
	set := func(values []string) error {
		err := rate.set(values)
		if err == nil && bucket.Rate.IsZero() {
			*bucket = Bucket{}
		}
		return err
	}
	return field{key: key, set: set, get: rate.get}
}

func refuseEmpty(text string) error {
	return refuse(text, "is empty: write a value, or none to leave it unset")
}

func parseMaxFlows(text string) (uint32, error) {
	const fewest, most = 256, 1 << 24
	count, err := strconv.ParseUint(strings.TrimSpace(text), 10, 32)
	if err != nil || count < fewest || count > most {
		return 0, refuse(text, "is not a size for the flow table: write a whole number from %d to %d", fewest, most)
	}
	return uint32(count), nil
}
