package launcher

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
)

func parse(env map[string]string, args ...string) (Options, error) {
	values, err := ReadKnobs(Knobs, args, func(name string) string { return env[name] })
	if err != nil {
		return Options{}, err
	}
	return ParseOptions(values)
}

func TestKnobsComeThreeWays(t *testing.T) {
	o, err := parse(map[string]string{"FOCUS": "lost", "SKIP": "a b|$c"}, "FOCUS=x=y", "--strict", "--time-scale", "3", `--test-args=--kubelet-flags='--v=4 --a="b c"'`)
	g := NewWithT(t)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect([]any{o.focus, o.skip, o.settings.Strict, int(o.settings.Scale), o.settings.KubeletFlags}).To(Equal(
		[]any{[]string{"x=y"}, []string{"a b|$c"}, true, 3, []string{"--v=4", "--a=b c"}}))
}

func TestBadKnobsAreNamed(t *testing.T) {
	for arg, says := range map[string]string{
		"FOCSU=a": "no knob FOCSU", "FOCUS=(": "FOCUS is not a regular", "LABEL_FILTER=a &&": "not a label query", "STRICT=yes": "true or false",
		"PARALLELISM=0": "from 1 to 100", "TIMEOUT=5": "such as 45m", "LOGIND=real": "fake or systemd", "MANIFEST=a": "go together",
		"IMAGE_CONFIG_FILE=a": "does not support", "TEST_ARGS=--ginkgo.flake-attempts=2": "would hide", "TEST_ARGS=--feature-gates=A": "Name=true",
	} {
		_, err := parse(nil, arg)
		NewWithT(t).Expect(err).To(MatchError(ContainSubstring(says)))
	}
}

func TestSkew(t *testing.T) {
	for kubelet, fits := range map[string]bool{"v1.33.9": false, "v1.34.0": true, "v1.38.0": true, "v1.39.0": false, "v0.0.0-master": true} {
		NewWithT(t).Expect(checkSkew(kubelet, "v1.37.2", "2.4.2") == nil).To(Equal(fits), kubelet)
	}
	NewWithT(t).Expect(checkSkew("v1.22.4", "v1.22.4", "2.4.2")).To(MatchError(ContainSubstring("set CONTAINERD")))
}

func TestAnothersFolderIsNotCleared(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	theirs := filepath.Join(dir, planeLogsDir, "notes")
	g.Expect(os.MkdirAll(theirs, 0o755)).To(Succeed())

	g.Expect(clearArtifacts(dir, nil)).To(MatchError(ContainSubstring("no run made")))
	g.Expect(theirs).To(BeADirectory())
}
