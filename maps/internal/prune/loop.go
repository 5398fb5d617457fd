package prune

// closeLoopsByJumps adds a jump to the next step where a loop would otherwise close without one.
// Linux 6.1 searches a program depth first, and refuses an edge back to a step that it is still
// searching from, unless a jump makes that edge. This searches in the same order.
func (p program) closeLoopsByJumps() {
	isSeen, isOpen := make([]bool, len(p)), make([]bool, len(p))
	var search func(int32) (closesLoop bool)
	search = func(i int32) bool {
		for !p[i].isKept {
			i++
		}
		if isSeen[i] {
			return isOpen[i]
		}
		isSeen[i], isOpen[i] = true, true
		s := &p[i]
		if s.goesOn() && search(i+1) {
			s.needsJump = !s.isJump()
		}
		if s.isJump() || s.IsFunctionReference() {
			search(s.target)
		}
		isOpen[i] = false
		return false
	}
	search(0)
}
