package contract

import (
	"cmp"
	"strings"
	"time"

	"github.com/nodeshutdowne2e/node-shutdown-e2e/framework/timeline"
)

// lastStatus judges what the API now shows of each pod.
func lastStatus(id ID, pods []Pods, wrong func(Record, timeline.PodStatus) string) Check {
	return each(pods, func(r Record, pod string) *Violation {
		e, ok := r.Events.Of(pod).Last(timeline.Status)
		if !ok {
			return broken(id, "the API server never showed pod %q", pod)
		}
		if problem := wrong(r, *e.Status); problem != "" {
			return broken(id, "pod %q %s", pod, problem).at(e, "last status")
		}
		return nil
	})
}

func reason(text string) string { return cmp.Or(text, "(none)") }

func (want Ending) mismatch(s timeline.PodStatus) string {
	switch {
	case !s.Terminal():
		return "stayed " + s.Phase + " with reason " + reason(s.Reason) + " where " + want.Phase + " was due"
	case s.Phase != want.Phase:
		return "is " + s.Phase + " where " + want.Phase + " was due"
	case s.Reason != want.Reason:
		return "has reason " + reason(s.Reason) + " where " + reason(want.Reason) + " was due"
	case !strings.HasSuffix(s.Message, want.Message):
		return `has the message "` + s.Message + `" where "` + want.Message + `" was due`
	}
	return ""
}

// ReportKilled requires the status that the version promises for a killed pod.
func ReportKilled(pods ...Pods) Check {
	return lastStatus(KilledStatus, pods, func(r Record, s timeline.PodStatus) string { return r.Promises.Killed.mismatch(s) })
}

// ReportCleanExit requires the status that the version promises for a pod that exits 0.
func ReportCleanExit(pods ...Pods) Check {
	return lastStatus(CleanStatus, pods, func(r Record, s timeline.PodStatus) string { return r.Promises.Clean.mismatch(s) })
}

// ReportOnlyOnceEnded requires that the API does not show a pod as terminal while it runs.
func ReportOnlyOnceEnded(pods ...Pods) Check {
	return each(pods, func(r Record, pod string) *Violation {
		terminal, reported := r.terminal(pod)
		end, ended := r.ended(pod)
		if !ended {
			end.At = r.Now
		}
		if early := end.At - terminal.At; reported && early > r.Tolerance.Early {
			return broken(EndedFirst, "pod %q was reported %s, and ran for %s more", pod, terminal.Status.Phase, seconds(early)).
				at(terminal, "too early").unlessStalled(r, terminal.At, end.At, early-r.Tolerance.Early)
		}
		return nil
	})
}

// terminal returns the first status that shows the pod as terminal.
func (r Record) terminal(pod string) (timeline.Event, bool) {
	return r.Events.Of(pod).Where(func(e timeline.Event) bool { return e.Status != nil && e.Status.Terminal() }).First(timeline.Status)
}

// SetDisruptionTarget requires the condition, with its reason.
func SetDisruptionTarget(pods ...Pods) Check {
	return lastStatus(Disruption, pods, func(_ Record, s timeline.PodStatus) string {
		switch s.Disruption {
		case "TerminationByKubelet":
			return ""
		case "":
			return "has no DisruptionTarget condition"
		}
		return "has DisruptionTarget with reason " + s.Disruption + " where TerminationByKubelet was due"
	})
}

// ReportSandboxGone requires that PodReadyToStartContainers is False, in the versions that report it.
func ReportSandboxGone(pods ...Pods) Check {
	return lastStatus(SandboxGone, pods, func(r Record, s timeline.PodStatus) string {
		if r.Promises.SandboxCondition && s.Sandbox != "False" {
			return "has PodReadyToStartContainers " + reason(s.Sandbox) + " where False was due"
		}
		return ""
	})
}

// ReportBeforePowerCut requires that the API shows the pods as terminal.
func ReportBeforePowerCut(pods ...Pods) Check {
	return lastStatus(LastStatus, pods, func(_ Record, s timeline.PodStatus) string {
		if !s.Terminal() {
			return "is dead and its node is off, but the API still shows it " + s.Phase
		}
		return ""
	})
}

// SetNoShutdownReason requires that the pods are not terminal, and bear no trace of a shutdown.
func SetNoShutdownReason(pods ...Pods) Check {
	return lastStatus(NoFalseReason, pods, func(_ Record, s timeline.PodStatus) string {
		if s.Terminal() || s.Reason != "" || s.Disruption != "" {
			return "is " + s.String() + ", though no shutdown was announced"
		}
		return ""
	})
}

// NeverStart requires that no container of a late pod starts.
func NeverStart(pods ...Pods) Check {
	return each(pods, func(r Record, pod string) *Violation {
		if start, ok := r.Events.Of(pod).First(timeline.Started); ok {
			return broken(Rejected, "pod %q was started on a node that is shutting down", pod).at(start, "admitted")
		}
		return nil
	})
}

// Reject requires that the pods never start, and have the version's status for a late pod.
func Reject(pods ...Pods) Check {
	return All(NeverStart(pods...),
		lastStatus(Rejected, pods, func(r Record, s timeline.PodStatus) string { return r.Promises.Rejected.mismatch(s) }))
}

// TurnUnreadyWhileDraining requires that the pods stop being Ready before they end.
func TurnUnreadyWhileDraining(pods ...Pods) Check {
	return each(pods, func(r Record, pod string) *Violation {
		told, ok := r.told(pod)
		end, ended := r.ended(pod)
		if !ok || !ended {
			return broken(Uncut, "pod %q did not drain", pod)
		}
		for _, e := range r.episode().Of(pod).Until(end.At).Only(timeline.Status) {
			if !e.Status.Ready {
				return nil
			}
		}
		return broken(DrainUnready, "pod %q stayed Ready for all %s of its drain, while its readiness probe would fail", pod, seconds(end.At-told.At)).at(end, "still Ready")
	})
}

// TurnNotReady requires that the node reports its shutdown at once.
func TurnNotReady() Check {
	return func(r Record) *Violation {
		const message = "node is shutting down"
		e, ok := r.onNode().First(timeline.NodeNotReady)
		switch wait := e.At - r.Began; {
		case !ok:
			return broken(NotReady, "the node is still Ready %s after the signal", seconds(r.Now-r.Began))
		case !strings.Contains(e.Text, message):
			return broken(NotReady, "the node is NotReady with the message %q where %q was due", e.Text, message).at(e, "wrong message")
		case wait > r.Tolerance.Prompt:
			return broken(NotReady, "the node turned NotReady %s after the signal; it was due within %s", seconds(wait), seconds(r.Tolerance.Prompt)).
				at(e, "too late").unlessStalled(r, r.Began, e.At, wait-r.Tolerance.Prompt)
		}
		return nil
	}
}

// StayNotReady requires that the node, once NotReady, does not turn Ready.
func StayNotReady() Check {
	return func(r Record) *Violation {
		down, ok := r.onNode().First(timeline.NodeNotReady)
		if e, up := r.onNode().Since(down.At).First(timeline.NodeReady); ok && up {
			return broken(StaysNotReady, "the node turned Ready again %s into a shutdown that was never cancelled", seconds(e.At-r.Began)).at(e, "invites new pods")
		}
		return nil
	}
}

// StayReady requires that the node does not turn NotReady.
func StayReady() Check {
	return func(r Record) *Violation {
		if e, ok := r.onNode().First(timeline.NodeNotReady); ok {
			return broken(Unharmed, "the node turned NotReady, though it had no shutdown to act on: %s", e.Text).at(e, "harmed")
		}
		return nil
	}
}

// TakePlaceBetween requires that the start and end that a kubelet reports, in
// whole seconds, are those of this shutdown.
func TakePlaceBetween(start, end time.Time) Check {
	return func(r Record) *Violation {
		first, _ := r.onNode().First(timeline.SIGTERM)
		last, _ := r.onNode().Last(timeline.Exited)
		cut, _ := r.onNode().First(timeline.PowerCut)
		for _, t := range []struct {
			name     string
			reported time.Time
			from, to time.Duration
		}{{"start", start, r.Began, first.At}, {"end", end, last.At, cut.At}} {
			if at := t.reported.Sub(r.Timeline.Began); at < t.from-time.Second-r.Tolerance.Early || at > t.to {
				return broken(ShutdownTimes, "the kubelet puts the shutdown's %s at %s after the signal; it was between %s and %s",
					t.name, seconds(at-r.Began), seconds(t.from-r.Began), seconds(t.to-r.Began))
			}
		}
		return nil
	}
}

// TurnReady requires that the node has turned Ready during the episode, and still is.
func TurnReady() Check {
	return func(r Record) *Violation {
		if e, _ := r.onNode().Last(timeline.NodeReady, timeline.NodeNotReady); e.Kind != timeline.NodeReady {
			return broken(ReadyAgain, "the node is not Ready after %s", seconds(r.Now-r.Began))
		}
		return nil
	}
}

// RenewLease requires that the lease never goes longer than duration without a
// renewal, from the signal until the pod has ended.
func RenewLease(duration time.Duration, draining Pods) Check {
	return each([]Pods{draining}, func(r Record, pod string) *Violation {
		end, ended := r.ended(pod)
		if !ended || end.At-r.Began <= duration {
			return broken(Uncut, "pod %q did not drain for longer than the lease's %s", pod, seconds(duration))
		}
		last := r.Began
		for _, e := range append(r.onNode().Until(end.At).Only(timeline.LeaseRenewed), end) {
			if gap := e.At - last; gap > duration {
				return broken(Lease, "the node's %s lease went %s without a renewal during the drain", seconds(duration), seconds(gap)).
					at(e, "lease had expired").unlessStalled(r, last, e.At, gap-duration)
			}
			last = e.At
		}
		return nil
	})
}
