// Package contract judges a timeline. Its checks are pure functions, and its
// expected values are written out here, never imported from the kubelet: a
// renamed constant must turn the suite red.
package contract

import (
	"fmt"
	"time"

	"github.com/nodeshutdowne2e/node-shutdown-e2e/framework/timeline"
)

// Record is what a check looks at.
type Record struct {
	timeline.Timeline
	// Node is the node being judged; empty if the spec has none.
	Node string
	// Began and Now bound the episode: usually from the signal to the present.
	Began, Now time.Duration
	Promises   Promises
	Tolerance  Tolerance
}

// Check judges a record, and returns nil if the promise was kept.
type Check func(Record) *Violation

// Violation is a broken promise.
type Violation struct {
	Check   ID
	Message string
	Mark    *timeline.Mark
	// Starved is set if the machine withheld the CPU for long enough to explain
	// the violation. Then nobody can say whether the kubelet is at fault.
	Starved bool
}

// Pods is one pod or several, by name.
type Pods interface{ Names() []string }

// Named is a list of pods by name.
type Named []string

// Names implements Pods.
func (n Named) Names() []string { return n }

// Group joins pods into one step of an order.
func Group(pods ...Pods) Named {
	var all Named
	for _, p := range pods {
		all = append(all, p.Names()...)
	}
	return all
}

// All returns the first violation among the checks.
func All(checks ...Check) Check {
	return func(r Record) *Violation {
		for _, check := range checks {
			if v := check(r); v != nil {
				return v
			}
		}
		return nil
	}
}

// each judges the pods one by one.
func each(pods []Pods, judge func(r Record, pod string) *Violation) Check {
	return func(r Record) *Violation {
		names := Group(pods...)
		if len(names) == 0 {
			panic("a check was given no pod, so it could never fail")
		}
		for _, pod := range names {
			if v := judge(r, pod); v != nil {
				return v
			}
		}
		return nil
	}
}

func broken(id ID, format string, args ...any) *Violation {
	return &Violation{Check: id, Message: fmt.Sprintf(format, args...)}
}

func (v *Violation) at(e timeline.Event, label string) *Violation {
	v.Mark = &timeline.Mark{Event: e, Label: label}
	return v
}

// unlessStalled marks v as starved if stalls between from and to add up to the
// time by which a bound was missed.
func (v *Violation) unlessStalled(r Record, from, to, missedBy time.Duration) *Violation {
	v.Starved = r.Events.Stalled(from, to) >= missedBy
	return v
}

var seconds = timeline.Seconds

// episode returns the events since the episode began.
func (r Record) episode() timeline.Events { return r.Events.Since(r.Began) }

// onNode returns the episode's events of the judged node.
func (r Record) onNode() timeline.Events { return r.episode().On(r.Node) }

// told returns the first sign that the pod was told to stop.
func (r Record) told(pod string) (timeline.Event, bool) {
	return r.episode().Of(pod).First(timeline.PreStop, timeline.SIGTERM)
}

// ended returns the end of the pod's last container, once none runs.
func (r Record) ended(pod string) (timeline.Event, bool) {
	var last timeline.Event
	for _, e := range r.episode().Of(pod).Only(timeline.Exited, timeline.Killed) {
		if last = e; r.Events.Of(pod).Until(e.At).Running() == 0 {
			return e, true
		}
	}
	return last, false
}

func (r Record) window(pod string) time.Duration {
	g, _ := r.GroupOf(pod)
	return g.Window
}

// over returns when a group that began at start was over: when its last pod
// ended, or its window ran out.
func (r Record) over(pods Pods, start time.Duration) time.Duration {
	over := start
	for _, pod := range pods.Names() {
		limit := start + r.window(pod)
		if end, ok := r.ended(pod); ok {
			limit = min(limit, end.At)
		}
		over = max(over, limit)
	}
	return over
}

func neverTold(id ID, pod string) *Violation { return broken(id, "pod %q never got SIGTERM", pod) }
