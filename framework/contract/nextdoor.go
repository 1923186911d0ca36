package contract

import (
	"fmt"
	"strings"
	"time"

	"github.com/nodeshutdowne2e/node-shutdown-e2e/framework/timeline"
)

// HaveOneLeader requires that no pod becomes the leader while another leader runs.
func HaveOneLeader() Check {
	return func(r Record) *Violation {
		var leader string
		for _, e := range r.Events {
			switch {
			case e.Kind == timeline.Leading && leader != "" && leader != e.Pod:
				return broken(OneLeader, "pod %q became the leader while the leader %q was still running", e.Pod, leader).at(e, "two leaders")
			case e.Kind == timeline.Leading:
				leader = e.Pod
			case e.Pod == leader && (e.Kind == timeline.Exited || e.Kind == timeline.Killed):
				leader = ""
			}
		}
		return nil
	}
}

// Lead requires that the pod becomes the leader during the episode.
func Lead(standby Pods) Check {
	return each([]Pods{standby}, func(r Record, pod string) *Violation {
		if !r.episode().Of(pod).Has(timeline.Leading) {
			return broken(Takeover, "pod %q is still waiting for the lock after %s, though nobody who runs holds it", pod, seconds(r.Now-r.Began))
		}
		return nil
	})
}

// TakeOverPromptly requires that standby leads right after the API shows holder as terminal,
// in the versions in which that means that the holder has stopped.
func TakeOverPromptly(holder, standby Pods) Check {
	return All(Lead(standby), each([]Pods{standby}, func(r Record, pod string) *Violation {
		leading, _ := r.episode().Of(pod).First(timeline.Leading)
		terminal, ok := r.terminal(holder.Names()[0])
		if wait := leading.At - terminal.At; ok && wait > r.Tolerance.Prompt && !r.Promises.FailsEarly {
			return broken(Takeover, "pod %q took over %s after the holder's terminal status; it was due within %s", pod, seconds(wait), seconds(r.Tolerance.Prompt)).
				at(leading, "too late").unlessStalled(r, terminal.At, leading.At, wait-r.Tolerance.Prompt)
		}
		return nil
	}))
}

// FailReadyzAtOnce requires that /readyz fails on its shutdown check right after SIGTERM.
func FailReadyzAtOnce(server Pods) Check {
	return each([]Pods{server}, func(r Record, pod string) *Violation {
		term, ok := r.told(pod)
		if !ok {
			return neverTold(ReadyzAtOnce, pod)
		}
		e, ok := r.episode().Of(pod).First(timeline.Unready)
		if !ok {
			return broken(ReadyzAtOnce, "readiness stayed green for all %s since SIGTERM", seconds(r.Now-term.At))
		}
		if wait := e.At - term.At; wait > r.Tolerance.Prompt {
			return broken(ReadyzAtOnce, "readiness stayed green for %s after SIGTERM, so a load balancer had no warning", seconds(wait)).
				at(e, "too late").unlessStalled(r, term.At, e.At, wait-r.Tolerance.Prompt)
		}
		if !strings.Contains(e.Text, "[-]shutdown") || e.At < term.At {
			return broken(ReadyzAtOnce, "/readyz failed, but not on its shutdown check after SIGTERM: %s", e.Text).at(e, "wrong cause")
		}
		return nil
	})
}

// ServeFor requires that the server answers until delay after its SIGTERM.
func ServeFor(delay time.Duration, server Pods) Check {
	return each([]Pods{server}, func(r Record, pod string) *Violation {
		term, ok := r.told(pod)
		if !ok {
			return neverTold(ServesDelay, pod)
		}
		e, stopped := r.episode().Of(pod).First(timeline.Refused, timeline.Exited, timeline.Killed)
		if stopped && e.At < term.At+delay {
			return broken(ServesDelay, "%s stopped serving %s into its %s shutdown delay", pod, seconds(e.At-term.At), seconds(delay)).at(e, "too early")
		}
		return nil
	})
}

// Fate is how one container of the user's workload ended.
type Fate struct {
	End timeline.Event
	// Spare is the time from its end to when it would have been killed.
	Spare time.Duration
}

// Fates returns the fate of every container that ended during the episode.
func (r Record) Fates() []Fate {
	var period time.Duration
	for _, g := range r.Groups[r.Node] {
		period += g.Window
	}
	var fates []Fate
	for _, end := range r.onNode().Only(timeline.Exited, timeline.Killed) {
		deadline := r.Began + period
		for _, e := range r.onNode().Of(end.Pod).Only(timeline.SIGTERM) {
			if e.Container == end.Container {
				told, _ := r.told(e.Pod)
				// The kubelet moves on, and may let the power go, when the window ends.
				deadline = min(deadline, e.At+e.Span, told.At+r.window(e.Pod))
			}
		}
		fates = append(fates, Fate{end, deadline - end.At})
	}
	return fates
}

func (f Fate) String() string {
	switch {
	case f.End.Kind == timeline.Killed:
		return fmt.Sprintf("%s was killed: %s", f.End.Who(), f.End.Text)
	case f.Spare < 0:
		return fmt.Sprintf("%s exited with %s, but %s after its window, when the power may be off", f.End.Who(), f.End.Text, seconds(-f.Spare))
	}
	return fmt.Sprintf("%s exited with %s, with %s to spare", f.End.Who(), f.End.Text, seconds(f.Spare))
}

// ExitInTime requires that every container on the node exits by itself within its window.
func ExitInTime() Check {
	return func(r Record) *Violation {
		for _, f := range r.Fates() {
			missedBy := -f.Spare
			if f.End.Kind == timeline.Killed {
				missedBy = max((f.End.At-r.Began)/4, r.Tolerance.Prompt) // nobody knows how much more it needed
			}
			if missedBy > 0 {
				return broken(ExitsInTime, "container %s", f).at(f.End, "out of time").unlessStalled(r, r.Began, f.End.At, missedBy)
			}
		}
		if n := r.Events.On(r.Node).Running(); n > 0 {
			return broken(ExitsInTime, "%d containers still ran when the shutdown was over", n)
		}
		return nil
	}
}

// MadeFrom returns the pods that a controller made from a template, and that have started.
func MadeFrom(events timeline.Events, template string) Named {
	return events.Only(timeline.Started).Where(func(e timeline.Event) bool { return strings.HasPrefix(e.Pod, template+"-") }).Pods()
}

// RunPodOf requires that a pod made from the template starts on the node during the episode.
func RunPodOf(template Pods, node string) Check {
	return each([]Pods{template}, func(r Record, name string) *Violation {
		if len(MadeFrom(r.episode().On(node), name)) == 0 {
			return broken(Replaced, "no new pod of %q has started on %s after %s", name, node, seconds(r.Now-r.Began))
		}
		return nil
	})
}

// RejectAtMost requires that no more than n pods are made only to be rejected.
func RejectAtMost(n int) Check {
	return func(r Record) *Violation {
		rejections := r.onNode().Where(func(e timeline.Event) bool {
			return e.Status != nil && e.Status.Reason == r.Promises.Rejected.Reason && !r.Events.Of(e.Pod).Has(timeline.Started)
		})
		if pods := rejections.Pods(); len(pods) > n {
			return broken(NoRejectLoop, "%d pods in a row were made for the node and rejected by it", len(pods)).at(rejections[len(rejections)-1], "again")
		}
		return nil
	}
}
