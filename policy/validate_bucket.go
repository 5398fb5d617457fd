package policy

import "time"

const (
	longestBurst = 31 * 24 * time.Hour
	longestWait  = time.Hour

	noEffectInMode = "%s has no effect in mode %s: set it to none, or use mode shape"
)

func (b Buckets) checkBuckets(mode Mode) *InvalidError {
	if err := b.Shared.check("", mode); err != nil {
		return err
	}
	if err := b.checkQuota(); err != nil {
		return err
	}
	if !b.Flow.Peak.IsZero() {
		return invalid("peak", "%s is set on the flow bucket: only a shared bucket has one", b.Flow.Peak)
	}
	return b.Flow.check("flow-", mode)
}

// check validates a bucket whose keys start with prefix.
func (b Bucket) check(prefix string, mode Mode) *InvalidError {
	if err := checkSize(prefix, "burst", b.Burst, b.Rate); err != nil {
		return err
	}
	if err := checkSize(prefix, "queue", b.Queue, b.Rate); err != nil {
		return err
	}
	if err := b.checkIgnored(prefix, mode); err != nil {
		return err
	}
	if b.Burst.Duration(b.Rate) > longestBurst {
		return invalid(prefix+"burst", "%s is more than 31 days at %s: make it smaller", b.Burst, b.Rate)
	}
	if b.Queue.Duration(b.Rate) > longestWait {
		return invalid(prefix+"queue", "%s is more than 1 hour at %s: make it smaller", b.Queue, b.Rate)
	}
	return b.checkPeak()
}

func checkSize(prefix, word string, size Size, rate Rate) *InvalidError {
	key := prefix + word
	switch {
	case size.IsZero():
		return nil
	case rate.IsZero():
		return invalid(key, "%s has no %srate to go with: add one, or remove %s", size, prefix, key)
	case size.Amount == 0: // zero is the same in every unit
		return nil
	case size.Unit == Packets && !rate.Packets:
		return invalid(key, "%s counts packets, but %srate %s counts bits: write bytes (64KiB) or time (50ms)", size, prefix, rate)
	case size.Unit == Bytes && rate.Packets:
		return invalid(key, "%s counts bytes, but %srate %s counts packets: write packets (10p) or time (50ms)", size, prefix, rate)
	}
	return nil
}

func (b Bucket) checkIgnored(prefix string, mode Mode) *InvalidError {
	switch {
	case mode == Police && !b.Queue.IsZero():
		return invalid(prefix+"queue", noEffectInMode, b.Queue, mode)
	case mode == Leaky && !b.Burst.IsZero():
		return invalid(prefix+"burst", noEffectInMode, b.Burst, mode)
	case (mode == Police || mode == Leaky) && !b.Peak.IsZero():
		return invalid("peak", noEffectInMode, b.Peak, mode)
	}
	return nil
}

func (b Bucket) checkPeak() *InvalidError {
	switch {
	case b.Peak.IsZero():
		return nil
	case b.Rate.IsZero():
		return invalid("peak", "%s has no rate to go with: add one, or remove peak", b.Peak)
	case b.Peak.Packets != b.Rate.Packets:
		return invalid("peak", "%s and rate %s count different things: write both in bits or both in packets", b.Peak, b.Rate)
	case b.Peak.PerSecond <= b.Rate.PerSecond:
		return invalid("peak", "%s is not above rate %s: raise it, or remove it", b.Peak, b.Rate)
	}
	burstAtPeak := Size{Amount: b.Burst.Tokens(b.Rate), Unit: Bytes}.Duration(b.Peak)
	if b.Queue.Duration(b.Rate)+burstAtPeak > longestWait {
		return invalid("peak", "%s would keep the end of burst %s waiting for more than 1 hour: raise it, or make burst or queue smaller", b.Peak, b.Burst)
	}
	return nil
}
