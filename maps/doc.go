// Package maps writes a limit's rates and bursts into its BPF maps, and reads its counters and flows
// from them. It also loads the program over those maps, and carries them over from earlier layouts.
//
// Only the names that nettb's docs and the example of package loader show are promised to stay.
package maps
