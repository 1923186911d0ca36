// Package timeline is the record of what happened during one spec: events on a
// single clock, and their text and JSON forms.
package timeline

import (
	"slices"
	"time"
)

// Kind says what happened. The values are part of the saved format.
type Kind string

// Events of a machine, its logind and its kubelet.
const (
	Boot         Kind = "boot"
	PowerCut     Kind = "power-cut"
	Signal       Kind = "signal" // PrepareForShutdown(true)
	Cancel       Kind = "cancel" // PrepareForShutdown(false)
	LockTaken    Kind = "lock-taken"
	LockReleased Kind = "lock-released"
	KubeletStart Kind = "kubelet-start"
	KubeletCrash Kind = "kubelet-crash" // a panic, or an exit that the spec did not ask for
	NodeReady    Kind = "node-ready"
	NodeNotReady Kind = "node-not-ready"
	LeaseRenewed Kind = "lease-renewed"
)

// Events of a pod. All but the last three come from inside a container.
const (
	Started   Kind = "started"
	PreStop   Kind = "pre-stop"
	SIGTERM   Kind = "sigterm"
	Exited    Kind = "exited" // by itself
	Killed    Kind = "killed"
	Leading   Kind = "leading"
	Status    Kind = "status"  // as the API server shows it
	Deleted   Kind = "deleted" // from the API server
	Unmounted Kind = "unmounted"
)

// Events of an API server that is being probed.
const (
	Unready Kind = "unready" // /readyz began to fail
	Refused Kind = "refused" // /livez or a request began to fail
)

// Events of the suite itself.
const (
	Note  Kind = "note"
	Stall Kind = "stall" // the machine withheld the CPU for Span, ending At
)

// Event is one thing that happened.
type Event struct {
	At        time.Duration `json:"at"` // since the timeline began
	Kind      Kind          `json:"kind"`
	Node      string        `json:"node,omitempty"`
	Pod       string        `json:"pod,omitempty"`
	Container string        `json:"container,omitempty"`
	Text      string        `json:"text,omitempty"`
	Span      time.Duration `json:"span,omitempty"` // of a Stall; of a SIGTERM, the time granted, if known
	Status    *PodStatus    `json:"status,omitempty"`
}

// PodStatus is the part of a pod's API object that shutdown is judged on.
type PodStatus struct {
	UID        string `json:"uid"`
	Priority   int32  `json:"priority"`
	Mirror     bool   `json:"mirror,omitempty"` // of a static pod
	Phase      string `json:"phase"`
	Reason     string `json:"reason,omitempty"`
	Message    string `json:"message,omitempty"`
	Ready      bool   `json:"ready,omitempty"`
	Sandbox    string `json:"sandbox,omitempty"`    // status of PodReadyToStartContainers
	Disruption string `json:"disruption,omitempty"` // reason of a true DisruptionTarget
}

// Terminal reports whether the pod has ended for good.
func (s PodStatus) Terminal() bool { return s.Phase == "Failed" || s.Phase == "Succeeded" }

// Group is a row of a kubelet's shutdown table.
type Group struct {
	Priority int32         `json:"priority"`
	Window   time.Duration `json:"window"`
}

// Timeline is the record of one spec.
type Timeline struct {
	Format int       `json:"format"`
	Began  time.Time `json:"began"`
	// Groups has each node's shutdown table, lowest priority first.
	Groups map[string][]Group `json:"groups,omitempty"`
	Events Events             `json:"events"`
}

// GroupOf returns the row that a pod belongs to: the highest that its priority
// reaches, or else the lowest.
func (t Timeline) GroupOf(pod string) (Group, bool) {
	status, ok := t.Events.Of(pod).Last(Status)
	groups := t.Groups[status.Node]
	if !ok || len(groups) == 0 {
		return Group{}, false
	}
	found := groups[0]
	for _, g := range groups {
		if g.Priority <= status.Status.Priority {
			found = g
		}
	}
	return found, true
}

// Events are in order of time.
type Events []Event

// Where returns the events that keep accepts.
func (es Events) Where(keep func(Event) bool) Events {
	var kept Events
	for _, e := range es {
		if keep(e) {
			kept = append(kept, e)
		}
	}
	return kept
}

// Of returns the events of one pod.
func (es Events) Of(pod string) Events { return es.Where(func(e Event) bool { return e.Pod == pod }) }

// On returns the events of one node and its pods.
func (es Events) On(node string) Events {
	return es.Where(func(e Event) bool { return e.Node == node })
}

// Since returns the events at or after t.
func (es Events) Since(t time.Duration) Events {
	return es.Where(func(e Event) bool { return e.At >= t })
}

// Until returns the events at or before t.
func (es Events) Until(t time.Duration) Events {
	return es.Where(func(e Event) bool { return e.At <= t })
}

// Only returns the events of the given kinds.
func (es Events) Only(kinds ...Kind) Events {
	return es.Where(func(e Event) bool { return slices.Contains(kinds, e.Kind) })
}

// First returns the earliest event of one of the kinds.
func (es Events) First(kinds ...Kind) (Event, bool) {
	if es = es.Only(kinds...); len(es) > 0 {
		return es[0], true
	}
	return Event{}, false
}

// Last returns the latest event of one of the kinds.
func (es Events) Last(kinds ...Kind) (Event, bool) {
	if es = es.Only(kinds...); len(es) > 0 {
		return es[len(es)-1], true
	}
	return Event{}, false
}

// Has reports whether there is an event of one of the kinds.
func (es Events) Has(kinds ...Kind) bool { return len(es.Only(kinds...)) > 0 }

// Running counts the containers that have started and not ended.
func (es Events) Running() int { return len(es.Only(Started)) - len(es.Only(Exited, Killed)) }

// Locks counts the inhibitor locks that have been taken and not released.
func (es Events) Locks() int { return len(es.Only(LockTaken)) - len(es.Only(LockReleased)) }

// Pods lists the pods in order of first appearance.
func (es Events) Pods() []string {
	var pods []string
	for _, e := range es {
		if e.Pod != "" && !slices.Contains(pods, e.Pod) {
			pods = append(pods, e.Pod)
		}
	}
	return pods
}
