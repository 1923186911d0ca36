package contract

import (
	"fmt"
	"time"

	"github.com/nodeshutdowne2e/node-shutdown-e2e/framework/timeline"
)

// StopInOrder requires that no step is told to stop before the one before it
// has ended or used up its window. Bounds count from the signal, so a slow
// machine cannot break them.
func StopInOrder(steps ...Pods) Check {
	return func(r Record) *Violation {
		earliest := r.Began
		for i, step := range steps {
			v := each([]Pods{step}, func(r Record, pod string) *Violation {
				told, ok := r.told(pod)
				if !ok {
					return neverTold(Order, pod)
				}
				if early := earliest - told.At; early > r.Tolerance.Early && i > 0 {
					return broken(Order, "%s got SIGTERM %s before %s had stopped", r.describe(pod), seconds(early), r.describe(r.lastOf(steps[i-1]))).
						at(told, "too early").unlessStalled(r, told.At, earliest, early-r.Tolerance.Early)
				}
				return nil
			})(r)
			if v != nil {
				return v
			}
			earliest = r.over(step, earliest)
		}
		return nil
	}
}

// lastOf returns the pod of a step that ended last, or never.
func (r Record) lastOf(step Pods) (last string) {
	var at time.Duration
	for _, pod := range step.Names() {
		end, ok := r.ended(pod)
		if !ok {
			return pod
		}
		if end.At >= at {
			last, at = pod, end.At
		}
	}
	return last
}

func (r Record) describe(pod string) string {
	status, _ := r.Events.Of(pod).Last(timeline.Status)
	switch {
	case status.Status == nil || status.Status.Priority == 0:
		return fmt.Sprintf("regular pod %q", pod)
	case status.Status.Priority >= 2_000_000_000:
		return fmt.Sprintf("critical pod %q", pod)
	}
	return fmt.Sprintf("pod %q (priority %d)", pod, status.Status.Priority)
}

// toldBy requires that pod is told to stop within allowed of due.
func (r Record) toldBy(id ID, pod string, due, allowed time.Duration, after string) *Violation {
	told, ok := r.told(pod)
	if !ok {
		return neverTold(id, pod)
	}
	if wait := told.At - due; wait > allowed {
		return broken(id, "pod %q got SIGTERM %s after %s; it was due within %s", pod, seconds(wait), after, seconds(allowed)).
			at(told, "too late").unlessStalled(r, due, told.At, wait-allowed)
	}
	return nil
}

// StartStoppingAtOnce requires that all the pods are told to stop right after the signal.
func StartStoppingAtOnce(pods ...Pods) Check {
	return each(pods, func(r Record, pod string) *Violation {
		return r.toldBy(PromptStart, pod, r.Began, r.Tolerance.Prompt, "the signal")
	})
}

// groupEnd returns when a group was over, counting its window from when it was told.
func (r Record) groupEnd(group Pods) time.Duration {
	start := r.Began
	for _, pod := range group.Names() {
		if told, ok := r.told(pod); ok {
			start = max(start, told.At)
		}
	}
	return r.over(group, start)
}

// HandOverPromptly requires that next is told to stop soon after first is over.
func HandOverPromptly(first, next Pods) Check {
	return each([]Pods{next}, func(r Record, pod string) *Violation {
		return r.toldBy(Handover, pod, r.groupEnd(first), r.Tolerance.Handover, "the group before it was over")
	})
}

// HandOverAfterWindow requires that next is told to stop when the first
// group's window ends, whatever became of that group.
func HandOverAfterWindow(window time.Duration, next Pods) Check {
	return each([]Pods{next}, func(r Record, pod string) *Violation {
		return r.toldBy(Handover, pod, r.Began+window, r.Tolerance.Prompt, "the window before it ran out")
	})
}

// UnmountBefore requires that first's volume is unmounted before next is told to stop.
func UnmountBefore(first, next Pods) Check {
	return each([]Pods{next}, func(r Record, pod string) *Violation {
		told, ok := r.told(pod)
		if !ok {
			return neverTold(UnmountFirst, pod)
		}
		for _, owner := range first.Names() {
			if !r.episode().Of(owner).Until(told.At).Has(timeline.Unmounted) {
				// Past the window the kubelet is right to move on.
				return broken(UnmountFirst, "pod %q got SIGTERM while the volume of %q was still mounted", pod, owner).
					at(told, "too early").unlessStalled(r, r.Began, told.At, r.window(owner)/2)
			}
		}
		return nil
	})
}

// StopContainersInOrder requires that each container gets SIGTERM only once the one before has ended.
func StopContainersInOrder(pod Pods, containers ...string) Check {
	return each([]Pods{pod}, func(r Record, pod string) *Violation {
		var before timeline.Events
		for i, name := range containers {
			own := r.episode().Of(pod).Where(func(e timeline.Event) bool { return e.Container == name })
			term, ok := own.First(timeline.SIGTERM)
			if !ok {
				return broken(SidecarOrder, "container %q of pod %q never got SIGTERM", name, pod)
			}
			if i > 0 && !before.Until(term.At).Has(timeline.Exited, timeline.Killed) {
				return broken(SidecarOrder, "container %q got SIGTERM before %q had stopped", name, containers[i-1]).at(term, "too early")
			}
			before = own
		}
		return nil
	})
}
