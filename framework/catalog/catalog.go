// Package catalog reads what a spec's Ginkgo labels say about it. The labels
// are the only registry: the suite, the launcher and the docs all go by them.
package catalog

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/nodeshutdowne2e/node-shutdown-e2e/framework/contract"
)

// Labels that the launcher and the framework act on.
const (
	Slow             = "Slow"
	SelfTest         = "SelfTest"
	KnownIssue       = "KnownIssue"
	Manifest         = "Manifest"
	NoNode           = "NoNode"
	NeedsControllers = "Needs:Controllers"
	NeedsHAProxy     = "Needs:HAProxy"
	NeedsSystemd     = "Needs:Systemd"
	NeedsConfigFile  = "Needs:KubeletConfigFile"
)

// Prefixes of labels that carry a value.
const (
	IssuePrefix     = "Issue:"
	CheckPrefix     = "FailsCheck:"
	FixedInPrefix   = "FixedIn:1."
	KubeletPrefix   = "KubeletMinVersion:1."
	APIServerPrefix = "APIServerMinVersion:1."
)

// FirstKubelet is the first minor version with graceful node shutdown.
const FirstKubelet = 20

// Spec is a spec as Ginkgo lists it.
type Spec struct {
	Area   string   `json:"area"`
	Title  string   `json:"title"`
	Labels []string `json:"labels"`
}

// Has reports whether the spec has a label.
func (s Spec) Has(label string) bool { return slices.Contains(s.Labels, label) }

// Values returns what follows the prefix in each label that has it.
func (s Spec) Values(prefix string) []string {
	var values []string
	for _, label := range s.Labels {
		if value, ok := strings.CutPrefix(label, prefix); ok {
			values = append(values, value)
		}
	}
	return values
}

// Minor returns the highest minor version among the labels with the prefix, or 0.
func (s Spec) Minor(prefix string) (minor uint) {
	for _, value := range s.Values(prefix) {
		n, _ := strconv.ParseUint(value, 10, 16)
		minor = max(minor, uint(n))
	}
	return minor
}

// ExpectedFailure returns the one check that this kubelet is known to fail, if any.
func (s Spec) ExpectedFailure(kubeletMinor uint) (contract.ID, bool) {
	if !s.Has(KnownIssue) && kubeletMinor >= s.Minor(FixedInPrefix) {
		return "", false
	}
	return contract.ID(strings.Join(s.Values(CheckPrefix), "")), true
}

var notInSlug = regexp.MustCompile(`[^a-z0-9]+`)

// Slug is the name of the spec's folder in the artifacts.
func (s Spec) Slug() string {
	return strings.Trim(notInSlug.ReplaceAllString(strings.ToLower(s.Title), "-"), "-")
}

// Focus is a regular expression that selects the spec.
func (s Spec) Focus() string { return regexp.QuoteMeta(s.Title) }
