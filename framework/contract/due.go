package contract

import (
	"time"

	"github.com/nodeshutdowne2e/node-shutdown-e2e/framework/timeline"
)

// Drained reports whether the node has nothing left to stop, and no lock.
func (r Record) Drained() bool {
	return r.locksAt(r.Now) == 0 && r.Events.On(r.Node).Running() == 0
}

// Reported reports whether the API shows every pod of the node as terminal or deleted.
func (r Record) Reported() bool {
	events := r.Events.On(r.Node)
	for _, pod := range events.Pods() {
		last, _ := events.Of(pod).Last(timeline.Status, timeline.Deleted)
		if last.Status != nil && !last.Status.Terminal() {
			return false
		}
	}
	return true
}

// NextDue is the latest time by which a working kubelet will have done
// something more. Waiting only that long keeps a red run as quick as a green one.
func (r Record) NextDue() time.Duration {
	last, _ := r.onNode().Last(timeline.Signal, timeline.PreStop, timeline.SIGTERM, timeline.Exited,
		timeline.Killed, timeline.Unmounted, timeline.LockReleased, timeline.Status)
	due := max(r.Began, last.At)
	events := r.Events.On(r.Node)
	for _, pod := range events.Pods() {
		own := events.Of(pod)
		if told, ok := own.Last(timeline.PreStop, timeline.SIGTERM); ok && own.Running() > 0 {
			due = max(due, max(told.At, r.Began)+max(r.window(pod), KillFloor))
		}
	}
	return due + r.Tolerance.Quiet
}

// resendEvery is how often a kubelet sends its pods' statuses again, counted from a moment of its start.
const resendEvery = 10 * time.Second

// UntilCalm is how long to wait for a stretch of d in which the kubelet sends no
// status again. A pod that exits 0 during a resend goes from Failed to Succeeded,
// which one spec shows on purpose and no other must meet by chance.
func (r Record) UntilCalm(d time.Duration) time.Duration {
	events := r.Events.On(r.Node)
	start, _ := events.Last(timeline.KubeletStart)
	ready, ok := events.Since(start.At).First(timeline.NodeReady)
	starting := ready.At - start.At
	switch phase := (r.Now - start.At) % resendEvery; {
	case !ok || starting+d >= resendEvery: // no such stretch is known
		return 0
	case phase < starting:
		return starting - phase
	case phase+d > resendEvery:
		return resendEvery - phase + starting
	}
	return 0
}
