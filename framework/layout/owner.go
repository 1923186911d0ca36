package layout

import (
	"os"

	"golang.org/x/sys/unix"
)

// UserFile is owned by the user who started the run.
const UserFile = Root + "/user"

// GiveToUser hands a folder of the artifacts to the user at once, so that even
// the remains of a killed run can be deleted without root.
func GiveToUser(dir string) error {
	var user unix.Stat_t
	if err := unix.Stat(UserFile, &user); err != nil {
		return err
	}
	return os.Lchown(dir, int(user.Uid), int(user.Gid))
}
