package launcher

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"
)

// Knob is a setting of a run. It can be given as NAME=value, as --name=value,
// or in the environment, which is how make passes it.
type Knob struct {
	Name, Help string
	// Path says that the value names a file or folder of the run's input.
	Path bool
}

// Flag is the knob's name as a flag.
func (k Knob) Flag() string { return "--" + strings.ToLower(strings.ReplaceAll(k.Name, "_", "-")) }

// Knobs are those of a local run.
var Knobs = []Knob{
	{Name: "FOCUS", Help: "run the specs that match this regular expression"},
	{Name: "SKIP", Help: "skip the specs that match this regular expression"},
	{Name: "LABEL_FILTER", Help: "run the specs that match this Ginkgo label query"},
	{Name: "DRY_RUN", Help: "true lists the selected specs, and runs none"},
	{Name: "PARALLELISM", Help: "specs at once (default: fitted to the machine)"},
	{Name: "RUN_UNTIL_FAILURE", Help: "true repeats the run until it is not green"},
	{Name: "TIMEOUT", Help: "limit of one run (default 45m)"},
	{Name: "TIME_SCALE", Help: "stretch windows and tolerances this many times, for a slow machine"},
	{Name: "TEST_ARGS", Help: "--ginkgo.*, --kubelet-flags, --feature-gates, --service-feature-gates"},
	{Name: "PAUSE_ON_FAILURE", Help: "true keeps a failed node alive"},
	{Name: "STRICT", Help: "true makes known issues fail the run"},
	{Name: "LOGIND", Help: "fake (default) or systemd"},
	{Name: "ARTIFACTS", Help: "folder for the results (default _artifacts/<time>)"},
	{Name: "KUBELET", Help: "the kubelet to test", Path: true},
	{Name: "KUBE_BIN_DIR", Help: "a folder whose Kubernetes binaries replace the pinned ones", Path: true},
	{Name: "CONTAINERD", Help: "another containerd, with its shim beside it", Path: true},
	{Name: "KUBELET_CONFIG_FILE", Help: "the base KubeletConfiguration", Path: true},
	{Name: "MANIFEST", Help: "shut down this workload, and run no other spec", Path: true},
	{Name: "IMAGE_ARCHIVE", Help: "the images of MANIFEST, as a docker save or OCI archive", Path: true},
}

// unsupported are the knobs of upstream's `make test-e2e-node` that mean nothing here.
var unsupported = strings.Fields(`IMAGE_CONFIG_FILE IMAGE_CONFIG_DIR LIST_IMAGES GUBERNATOR INSTANCE_METADATA USER_DATA_FILE
	SYSTEM_SPEC_NAME RUNTIME_CONFIG EXTRA_ENVS TEST_SUITE SSH_ENV TARGET_BUILD_ARCH USE_DOCKERIZED_BUILD E2E_TEST_DEBUG_TOOL
	CONTAINER_RUNTIME_ENDPOINT IMAGE_SERVICE_ENDPOINT`)

// ErrHelp means that the user asked for the list of knobs.
var ErrHelp = errors.New("help requested")

// Values are the knobs that were set, by name.
type Values map[string]string

// ReadKnobs takes the knobs from the environment and the arguments, which win.
func ReadKnobs(knobs []Knob, args []string, getenv func(string) string) (Values, error) {
	values := Values{}
	for _, k := range knobs {
		values[k.Name] = getenv(k.Name)
	}
	var errs []error
	refuse := func(name string) {
		errs = append(errs, fmt.Errorf("%s is a knob of upstream's runner that this suite does not support: unset it", name))
	}
	for _, name := range unsupported {
		// People export the two endpoints for crictl, so those count only on make's command line.
		if getenv(name) != "" && (!strings.HasSuffix(name, "_ENDPOINT") || strings.Contains(getenv("MAKEFLAGS"), name+"=")) {
			refuse(name)
		}
	}
	for len(args) > 0 {
		name, value, hasValue := strings.Cut(args[0], "=")
		args = args[1:]
		i := slices.IndexFunc(knobs, func(k Knob) bool { return k.Name == name || k.Flag() == name })
		switch {
		case name == "--help" || name == "-h":
			return values, ErrHelp
		case slices.Contains(unsupported, name):
			refuse(name)
		case i < 0:
			errs = append(errs, fmt.Errorf("there is no knob %s: --help lists them", name))
		case hasValue:
			values[knobs[i].Name] = value
		case strings.HasPrefix(knobs[i].Help, "true "):
			values[knobs[i].Name] = "true"
		case len(args) > 0:
			values[knobs[i].Name], args = args[0], args[1:]
		default:
			errs = append(errs, fmt.Errorf("%s needs a value", name))
		}
	}
	maps.DeleteFunc(values, func(_, value string) bool { return value == "" })
	return values, errors.Join(errs...)
}

// Args returns the values as NAME=value arguments.
func (v Values) Args() []string {
	var args []string
	for _, name := range slices.Sorted(maps.Keys(v)) {
		args = append(args, name+"="+v[name])
	}
	return args
}

// Bool reads a knob that is true or false.
func (v Values) Bool(name string, fallback bool) (bool, error) {
	switch v[name] {
	case "":
		return fallback, nil
	case "true", "false":
		return v[name] == "true", nil
	}
	return false, fmt.Errorf("%s is %q, and must be true or false", name, v[name])
}

// PrintHelp lists the knobs.
func PrintHelp(w io.Writer, knobs []Knob) {
	text := "Give each knob as NAME=value, as --name=value, or in the environment.\n\n"
	for _, k := range knobs {
		text += fmt.Sprintf("  %-22s %s\n", k.Name, k.Help)
	}
	_, _ = io.WriteString(w, text)
}

// Of returns the values of these knobs alone.
func (v Values) Of(knobs []Knob) Values {
	kept := maps.Clone(v)
	maps.DeleteFunc(kept, func(name, _ string) bool {
		return !slices.ContainsFunc(knobs, func(k Knob) bool { return k.Name == name })
	})
	return kept
}

// Again is the command that repeats a run, less its filters.
func (v Values) Again(command string) string {
	for _, name := range slices.Sorted(maps.Keys(v)) {
		if !slices.Contains([]string{"FOCUS", "SKIP", "LABEL_FILTER", "ARTIFACTS", "PARALLELISM", "RUN_UNTIL_FAILURE", "TIMEOUT"}, name) {
			command += " " + name + "=" + shellquote.Join(v[name])
		}
	}
	return command
}
