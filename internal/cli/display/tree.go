package display

// Branches draws a tree in front of its rows, given each one's depth from 1, with each row followed by
// those below it. A trunk goes in front of a further line of the row.
func Branches(depths []int) (branches, trunks []string) {
	branches, trunks = make([]string, len(depths)), make([]string, len(depths))
	// goesOn says, for each depth, whether a later row hangs from the same line.
	var goesOn []bool
	for i := len(depths) - 1; i >= 0; i-- {
		for len(goesOn) < depths[i] {
			goesOn = append(goesOn, false)
		}
		goesOn = goesOn[:depths[i]]
		for depth, does := range goesOn {
			branch, trunk := "└─ ", "   "
			if does {
				branch, trunk = "├─ ", "│  "
			}
			if depth == len(goesOn)-1 {
				branches[i] = trunks[i] + branch
			}
			trunks[i] += trunk
		}
		goesOn[len(goesOn)-1] = true
	}
	return branches, trunks
}
