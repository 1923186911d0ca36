package contract

import "github.com/nodeshutdowne2e/node-shutdown-e2e/framework/timeline"

// Invariants are checked on every timeline. A known issue excuses none of them.
func Invariants() Check { return All(kubeletStaysAlive, terminalPodsStayPut, nothingRestarts) }

func kubeletStaysAlive(r Record) *Violation {
	if crash, ok := r.Events.First(timeline.KubeletCrash); ok {
		return broken(KubeletAlive, "the kubelet crashed: %s", crash.Text).at(crash, "crash")
	}
	return nil
}

func terminalPodsStayPut(r Record) *Violation {
	final := map[string]string{}
	for _, e := range r.Events.Only(timeline.Status) {
		s := e.Status
		if was, ok := final[s.UID]; ok && s.Phase != was {
			return broken(PhaseIsFinal, "pod %q went from %s to %s, but a terminal phase is final", e.Pod, was, s.Phase).at(e, "was "+was)
		}
		if !s.Terminal() {
			continue
		}
		if final[s.UID] = s.Phase; s.Ready {
			return broken(TerminalNotReady, "pod %q is %s and still Ready, so it keeps getting traffic", e.Pod, s.Phase).at(e, "still Ready")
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
