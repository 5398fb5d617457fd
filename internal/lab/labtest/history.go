package labtest

// HistoryBytes adds up what `nettb usage` lists of a history.
func (r *Runner) HistoryBytes(args ...string) (sum uint64) {
	r.tb.Helper()
	for _, period := range JSON[struct{ History []struct{ Bytes uint64 } }](r, append([]string{"usage"}, args...)...).History {
		sum += period.Bytes
	}
	return sum
}
