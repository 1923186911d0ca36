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
