package contract

import (
	"time"

	"github.com/nodeshutdowne2e/node-shutdown-e2e/framework/timeline"
)

// locksAt counts the node's locks at time t. A power cut ends them all.
func (r Record) locksAt(t time.Duration) int {
	events := r.Events.On(r.Node).Until(t)
	boot, _ := events.Last(timeline.Boot)
	return events.Since(boot.At).Locks()
}

// HoldOneLock requires that the kubelet holds exactly one lock now.
func HoldOneLock() Check {
	return func(r Record) *Violation {
		switch n := r.locksAt(r.Now); n {
		case 1:
			return nil
		case 0:
			return broken(Armed, "the kubelet holds no inhibitor lock, so a shutdown would not wait for its pods")
		default:
			return broken(Armed, "the kubelet holds %d inhibitor locks, and a shutdown would wait for one that it never releases", n)
		}
	}
}

// TakeNoLock requires that no lock was ever taken.
func TakeNoLock() Check {
	return func(r Record) *Violation {
		if lock, ok := r.Events.On(r.Node).First(timeline.LockTaken); ok {
			return broken(NoLock, "the kubelet took an inhibitor lock, though graceful shutdown is off").at(lock, "not wanted")
		}
		return nil
	}
}

// release returns the moment in the episode when no lock was left.
func (r Record) release() (timeline.Event, bool) {
	for _, e := range r.onNode().Only(timeline.LockReleased) {
		if r.locksAt(e.At) == 0 {
			return e, true
		}
	}
	return timeline.Event{}, false
}

// HoldLockUntilStopped requires a lock from before the signal until the steps,
// taken in order, are over.
func HoldLockUntilStopped(steps ...Pods) Check {
	return func(r Record) *Violation {
		if r.locksAt(r.Began) == 0 {
			return broken(LockHeld, "the kubelet held no inhibitor lock when the shutdown began")
		}
		release, released := r.release()
		over := r.Began
		for _, step := range steps {
			over = r.over(step, over)
		}
		if early := over - release.At; released && early > r.Tolerance.Early {
			return broken(LockHeld, "the lock was released %s before %s had stopped", seconds(early), r.describe(r.lastOf(steps[len(steps)-1]))).
				at(release, "too early").unlessStalled(r, release.At, over, early-r.Tolerance.Early)
		}
		return nil
	}
}

// ReleaseLockPromptly requires that the lock goes soon after the last group is
// over, or after the signal if there are no pods.
func ReleaseLockPromptly(last ...Pods) Check {
	return func(r Record) *Violation {
		due, allowed := r.groupEnd(Group(last...)), r.Tolerance.Handover
		if len(last) == 0 {
			allowed = r.Tolerance.Prompt
		}
		return r.releasedBy(due, allowed)
	}
}

func (r Record) releasedBy(due, allowed time.Duration) *Violation {
	release, released := r.release()
	if !released {
		return broken(LockReleased, "the lock is still held %s after the signal, with nothing left to wait for", seconds(r.Now-r.Began))
	}
	if wait := release.At - due; wait > allowed {
		return broken(LockReleased, "the lock was released %s after there was nothing left to wait for; it was due within %s", seconds(wait), seconds(allowed)).
			at(release, "too late").unlessStalled(r, due, release.At, wait-allowed)
	}
	return nil
}

// ReleaseLockWithin requires that the lock goes no later than when a period from the signal is over.
func ReleaseLockWithin(period time.Duration) Check {
	return func(r Record) *Violation { return r.releasedBy(r.Began+period, r.Tolerance.Prompt) }
}

// TakeNewLock requires that the kubelet takes a lock during the episode.
func TakeNewLock(id ID) Check {
	return func(r Record) *Violation {
		if !r.onNode().Has(timeline.LockTaken) {
			return broken(id, "the kubelet took no new inhibitor lock")
		}
		return nil
	}
}

// KeepNewLock requires that a lock taken during the episode is not dropped.
func KeepNewLock() Check {
	return func(r Record) *Violation {
		if release, released := r.release(); released {
			taken, _ := r.onNode().Until(release.At).Last(timeline.LockTaken)
			return broken(Relock, "the kubelet dropped its new lock %s after taking it, so the next shutdown will not wait", seconds(release.At-taken.At)).at(release, "dropped")
		}
		return nil
	}
}

// LosePowerAfter requires that the power goes off d after the signal.
func LosePowerAfter(d time.Duration) Check {
	return func(r Record) *Violation {
		cut, ok := r.onNode().First(timeline.PowerCut)
		if !ok {
			return broken(DelayLimit, "the power is still on %s after the signal; logind's delay should be %s", seconds(r.Now-r.Began), seconds(d))
		}
		took := cut.At - r.Began
		if missed := max(took-d-r.Tolerance.Late, d-r.Tolerance.Early-took); missed > 0 {
			return broken(DelayLimit, "the power went off %s after the signal; logind's delay should be %s", seconds(took), seconds(d)).
				at(cut, "wrong time").unlessStalled(r, min(r.Began, cut.At-d), cut.At, missed)
		}
		return nil
	}
}
