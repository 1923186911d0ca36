package contract

import (
	"time"

	"github.com/nodeshutdowne2e/node-shutdown-e2e/framework/timeline"
)

// KillAfter requires that pods which ignore SIGTERM are killed d after they are told to stop.
func KillAfter(d time.Duration, pods ...Pods) Check {
	return each(pods, func(r Record, pod string) *Violation {
		end, ended := r.ended(pod)
		told, ok := r.told(pod)
		switch lived := end.At - told.At; {
		case !ok && ended:
			return broken(KillNotEarly, "pod %q was killed without SIGTERM; it was owed %s", pod, seconds(d)).at(end, "too early")
		case !ok:
			return neverTold(KillNotLate, pod)
		case !ended:
			return broken(KillNotLate, "pod %q still runs %s after SIGTERM; SIGKILL was due after %s", pod, seconds(r.Now-told.At), seconds(d)).at(told, "never killed")
		case lived < d-r.Tolerance.Early:
			// A stall before it may have delayed the witness's note of SIGTERM.
			missed := d - r.Tolerance.Early - lived
			return broken(KillNotEarly, "pod %q was killed %s after SIGTERM; it was owed %s", pod, seconds(lived), seconds(d)).
				at(end, "too early").unlessStalled(r, end.At-d, told.At, missed)
		case lived > d+r.Tolerance.Late:
			return broken(KillNotLate, "pod %q was killed %s after SIGTERM; SIGKILL was due after %s", pod, seconds(lived), seconds(d)).
				at(end, "too late").unlessStalled(r, told.At, end.At, lived-d-r.Tolerance.Late)
		}
		return nil
	})
}

// LetFinish requires that the pods get SIGTERM and exit by themselves.
func LetFinish(pods ...Pods) Check {
	return each(pods, func(r Record, pod string) *Violation {
		told, ok := r.told(pod)
		if kill, killed := r.episode().Of(pod).First(timeline.Killed); killed && !ok {
			return broken(Uncut, "pod %q was cut off without SIGTERM", pod).at(kill, "cut off")
		} else if killed {
			return broken(Uncut, "pod %q was cut off %s into its %s window", pod, seconds(kill.At-told.At), seconds(r.window(pod))).
				at(kill, "cut off").unlessStalled(r, r.Began, kill.At, r.window(pod)/4)
		}
		if !ok {
			return neverTold(Uncut, pod)
		}
		if _, ended := r.ended(pod); !ended {
			return broken(Uncut, "pod %q has a container that still runs", pod)
		}
		return nil
	})
}

// RunPreStopFirst requires that a hook which takes d has had that long before SIGTERM.
func RunPreStopFirst(d time.Duration, pod Pods) Check {
	return each([]Pods{pod}, func(r Record, pod string) *Violation {
		hook, ran := r.episode().Of(pod).First(timeline.PreStop)
		term, ok := r.episode().Of(pod).First(timeline.SIGTERM)
		switch {
		case !ok:
			return neverTold(PreStopFirst, pod)
		case !ran:
			return broken(PreStopFirst, "pod %q got SIGTERM, but its preStop hook never ran", pod).at(term, "no preStop")
		case term.At-hook.At < d:
			return broken(PreStopFirst, "pod %q got SIGTERM %s into its %s preStop hook", pod, seconds(term.At-hook.At), seconds(d)).at(term, "too early")
		}
		return nil
	})
}

// EndWithinWindow requires that pods of the first group are gone when its window ends.
func EndWithinWindow(pods ...Pods) Check {
	return each(pods, func(r Record, pod string) *Violation {
		due := r.Began + max(r.window(pod), KillFloor) + r.Tolerance.Prompt + r.Tolerance.Late
		end, ended := r.ended(pod)
		if !ended {
			return broken(WithinWindow, "pod %q still runs %s after the signal; its window is %s", pod, seconds(r.Now-r.Began), seconds(r.window(pod)))
		}
		if end.At > due {
			return broken(WithinWindow, "pod %q ran until %s after the signal; its window is %s", pod, seconds(end.At-r.Began), seconds(r.window(pod))).
				at(end, "too late").unlessStalled(r, r.Began, end.At, end.At-due)
		}
		return nil
	})
}

// LeaveAlone requires that the pods are not stopped, and keep their phase and reason.
func LeaveAlone(pods ...Pods) Check {
	return each(pods, func(r Record, pod string) *Violation {
		before, known := r.Events.Of(pod).Until(r.Began).Last(timeline.Status)
		if !known {
			return broken(Unharmed, "pod %q was not there to be left alone", pod)
		}
		for _, e := range r.episode().Of(pod) {
			changed := e.Status != nil && (e.Status.Phase != before.Status.Phase || e.Status.Reason != before.Status.Reason || e.Status.Disruption != "")
			if changed || e.Kind == timeline.SIGTERM || e.Kind == timeline.Killed {
				return broken(Unharmed, "pod %q should have been left alone, but: %s", pod, e.What()).at(e, "harmed")
			}
		}
		return nil
	})
}

// Run requires that the pods start during the episode.
func Run(pods ...Pods) Check {
	return each(pods, func(r Record, pod string) *Violation {
		if r.episode().Of(pod).Has(timeline.Started) {
			return nil
		}
		v := broken(Runs, "pod %q did not start", pod)
		if status, ok := r.Events.Of(pod).Last(timeline.Status); ok {
			v.at(status, "not started").Message += ": it is " + status.Status.String()
		}
		return v
	})
}

// StayDown requires that the pods do not start during the episode.
func StayDown(pods ...Pods) Check {
	return each(pods, func(r Record, pod string) *Violation {
		if start, ok := r.episode().Of(pod).First(timeline.Started); ok {
			return broken(StaysDown, "pod %q had ended, but ran again", pod).at(start, "ran again")
		}
		return nil
	})
}
