package launcher

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/nodeshutdowne2e/node-shutdown-e2e/framework/catalog"
	"github.com/nodeshutdowne2e/node-shutdown-e2e/framework/report"
)

const (
	planeLogsDir = "control-plane"
	// markFile says that the folders beside it are a run's. The artifacts may hold others' files too.
	markFile = ".node-shutdown-e2e"
)

var ourFolders = []string{report.SpecsDir, planeLogsDir}

func exists(dir, name string) bool {
	_, err := os.Lstat(filepath.Join(dir, name))
	return err == nil
}

// MakeArtifacts creates the folder for a run's results, for the user. An empty
// name picks a new one.
func MakeArtifacts(dir string) (string, error) {
	if dir != "" {
		if err := mkdirForUser(dir); err != nil && !errors.Is(err, fs.ErrExist) {
			return "", fmt.Errorf("ARTIFACTS: %w", err)
		}
		if info, err := os.Stat(dir); err != nil || !info.IsDir() {
			return "", fmt.Errorf("ARTIFACTS names %s, which is not a folder", dir)
		}
		return dir, nil
	}
	return NewArtifacts("")
}

// NewArtifacts creates a folder that is named for the time, in parent or in _artifacts.
func NewArtifacts(parent string) (string, error) {
	base := filepath.Join(cmp.Or(parent, "_artifacts"), time.Now().Format("20060102-150405"))
	for n, dir := 2, base; ; n, dir = n+1, fmt.Sprint(base, "-", n) {
		if err := mkdirForUser(dir); !errors.Is(err, fs.ErrExist) {
			return dir, err
		}
	}
}

// mkdirForUser makes dir and any missing parents. It fails if dir exists.
func mkdirForUser(dir string) error {
	if _, err := os.Stat(filepath.Dir(dir)); errors.Is(err, fs.ErrNotExist) {
		if err := mkdirForUser(filepath.Dir(dir)); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	uid, gid := user()
	return os.Lchown(dir, uid, gid)
}

// clearArtifacts removes an earlier run's results for the same specs, so that none is taken for this run's.
func clearArtifacts(dir string, specs []catalog.Spec) error {
	for _, name := range ourFolders {
		if exists(dir, name) && !exists(dir, markFile) {
			return fmt.Errorf("ARTIFACTS has a %q that no run made: name another folder", name)
		}
	}
	errs := []error{os.WriteFile(filepath.Join(dir, markFile), nil, 0o644), os.RemoveAll(filepath.Join(dir, planeLogsDir))}
	for _, s := range specs {
		errs = append(errs, os.RemoveAll(report.Dir(dir, s)))
	}
	for _, name := range ourFolders {
		if err := mkdirForUser(filepath.Join(dir, name)); !errors.Is(err, fs.ErrExist) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// giveArtifacts hands what the run wrote to the user.
func giveArtifacts(dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	uid, gid := user()
	ours := []string{markFile, report.JUnitFile, report.MetadataFile, report.HTMLFile}
	if exists(dir, markFile) {
		ours = append(ours, ourFolders...)
	}
	var errs []error
	for _, name := range ours {
		err := fs.WalkDir(root.FS(), name, func(path string, _ fs.DirEntry, err error) error {
			return errors.Join(err, root.Lchown(path, uid, gid))
		})
		if !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// ReportSetUpFailure leaves JUnit in a named artifacts folder, for a run that never started.
func ReportSetUpFailure(dir string, cause error) error {
	if dir == "" {
		return nil
	}
	if _, err := MakeArtifacts(dir); err != nil {
		return nil //nolint:nilerr // then that is the cause, and has been reported
	}
	return errors.Join(report.Run{Began: time.Now(), Err: cause}.Write(dir), giveArtifacts(dir))
}
