package record

// Origin is the kind of thing that asked for a limit.
type Origin string

// The origins.
const (
	FromSet   Origin = "set"
	FromFile  Origin = "file"
	FromLabel Origin = "label"
	FromCNI   Origin = "cni"
	// FromAnnotation is a pod's or its namespace's, as nettb-agent follows them.
	FromAnnotation Origin = "annotation"
)

// Source is what asked for a limit.
type Source struct {
	Origin Origin `json:"origin"`
	// File is the config file's absolute path, or "-" for standard input.
	File string `json:"file,omitempty"`
	// Pattern is set by the loader if the target was named by one.
	Pattern bool `json:"pattern,omitempty"`
}

func (s Source) String() string {
	if s.Origin == FromFile {
		return "file " + s.File
	}
	return string(s.Origin)
}

// Presence is the name that a service holds while it keeps the source's limits in force.
func (s Source) Presence() string { return "serve " + s.String() }
