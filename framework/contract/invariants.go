package contract

import (
	"slices"

	"github.com/nodeshutdowne2e/node-shutdown-e2e/framework/timeline"
)

// Invariants are checked on every timeline.
func Invariants(except ...ID) Check {
	return func(r Record) *Violation {
		for _, check := range []Check{kubeletStaysAlive, terminalPodsAreNotReady, phasesAreFinal, nothingRestarts} {
			if v := check(r); v != nil && !slices.Contains(except, v.Check) {
				return v
			}
		}
		return nil
	}
}

func kubeletStaysAlive(r Record) *Violation {
	if crash, ok := r.Events.First(timeline.KubeletCrash); ok {
		return broken(KubeletAlive, "the kubelet crashed: %s", crash.Text).at(crash, "crash")
	}
	return nil
}

func terminalPodsAreNotReady(r Record) *Violation {
	for _, e := range r.Events.Only(timeline.Status) {
		if s := e.Status; s.Terminal() && s.Ready {
			return broken(TerminalNotReady, "pod %q is %s and still Ready, so it keeps getting traffic", e.Pod, s.Phase).at(e, "still Ready")
		}
	}
	return nil
}

func phasesAreFinal(r Record) *Violation {
	final := map[string]timeline.Event{}
	for _, e := range r.Events.Only(timeline.Status) {
		s := e.Status
		if ended, ok := final[s.UID]; ok && s.Phase != ended.Status.Phase {
			// A new kubelet runs a static pod again, under the same mirror.
			if was := ended.Status.Phase; !s.Mirror || !r.Events.On(e.Node).Since(ended.At).Until(e.At).Has(timeline.KubeletStart) {
				return broken(PhaseIsFinal, "pod %q went from %s to %s, but a terminal phase is final", e.Pod, was, s.Phase).at(e, "was "+was)
			}
			delete(final, s.UID)
		}
		if _, ok := final[s.UID]; !ok && s.Terminal() {
			final[s.UID] = e
		}
	}
	return nil
}

func nothingRestarts(r Record) *Violation {
	// For each node in a shutdown, the containers that have had SIGTERM.
	told := map[string]map[string]bool{}
	for _, e := range r.Events {
		switch containers := told[e.Node]; {
		case e.Kind == timeline.Signal:
			told[e.Node] = map[string]bool{}
		case e.Kind == timeline.Cancel, e.Kind == timeline.KubeletStart:
			delete(told, e.Node)
		case e.Kind == timeline.SIGTERM && containers != nil:
			containers[e.Who()] = true
		case e.Kind == timeline.Started && containers[e.Who()]:
			return broken(NoRestart, "%q started again after its SIGTERM, during the shutdown", e.Who()).at(e, "restart")
		}
	}
	return nil
}
