package policy

import (
	"regexp"
	"strconv"
	"strings"
)

// A User is the name or the number of a local account.
type User string

var userPattern = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.@$-]*$`)

func parseUser(text string) (User, error) {
	const longest = 255
	user := User(strings.TrimSpace(text))
	_, isNumber := user.Number()
	if len(user) > longest || !userPattern.MatchString(string(user)) || !isNumber && strings.Trim(string(user), "0123456789") == "" {
		return "", refuse(text, "is not a user: write a name such as alice, or a number such as 1000")
	}
	return user, nil
}

// Number returns the user's id, if it was given as one.
func (u User) Number() (id uint32, isNumber bool) {
	number, err := strconv.ParseUint(string(u), 10, 32)
	return uint32(number), err == nil && number != 1<<32-1
}

func (u User) String() string { return string(u) }
