package protocol

import "regexp"

// User is who a command or a file call runs as: agent, root, or an account of the image. As in a Dockerfile's
// USER, that is a name or a number, perhaps followed by a colon and a group's name or number.
type User string

// The users that every image has.
const (
	UserAgent User = "agent"
	// UserRoot is the space's own root, who can change the whole image.
	UserRoot User = "root"
)

var userPattern = regexp.MustCompile(`^\w[\w.$@-]{0,63}(:\w[\w.$@-]{0,63})?$`)

// Validate checks the form. Only a space can tell whether there is such an account.
func (u User) Validate() error { return u.validate().orNil() }

func (u User) validate() *Error {
	if u != "" && !userPattern.MatchString(string(u)) {
		return Invalid("user", "must be %q, %q or an account of the image, as NAME or NAME:GROUP, not %s",
			UserAgent, UserRoot, quote(string(u)))
	}
	return nil
}
