package timeline

import (
	"fmt"
	"strings"
	"time"
)

// Seconds writes a duration as people read it on a timeline.
func Seconds(d time.Duration) string { return fmt.Sprintf("%.2fs", d.Seconds()) }

// Who names the source of the event.
func (e Event) Who() string {
	switch {
	case e.Container != "" && e.Container != "main":
		return e.Pod + "/" + e.Container
	case e.Pod != "":
		return e.Pod
	case e.Kind == Signal || e.Kind == Cancel || e.Kind == LockTaken || e.Kind == LockReleased:
		return "logind"
	case e.Kind == KubeletStart || e.Kind == KubeletCrash:
		return "kubelet"
	case e.Kind == Note || e.Kind == Stall:
		return "suite"
	}
	return "node"
}

var phrases = map[Kind]string{
	Boot: "boot", PowerCut: "power cut", Signal: "PrepareForShutdown(true)", Cancel: "PrepareForShutdown(false)",
	LockTaken: "lock taken", LockReleased: "lock released", KubeletStart: "started", KubeletCrash: "crashed",
	NodeReady: "Ready", NodeNotReady: "NotReady", LeaseRenewed: "lease renewed",
	Started: "started", PreStop: "preStop", SIGTERM: "SIGTERM", Exited: "exited", Killed: "killed",
	Leading: "became the leader", Deleted: "API: deleted", Unmounted: "volume unmounted", Unready: "/readyz fails", Refused: "requests fail",
}

// What describes the event.
func (e Event) What() string {
	switch {
	case e.Status != nil:
		return "API: " + e.Status.String()
	case e.Kind == Stall:
		return "no CPU for " + Seconds(e.Span)
	case e.Kind == Note:
		return e.Text
	case e.Text != "":
		return phrases[e.Kind] + ": " + e.Text
	}
	return phrases[e.Kind]
}

func (s PodStatus) String() string {
	text := s.Phase
	if s.Reason != "" {
		text += ", reason " + s.Reason
	}
	if s.Ready {
		text += ", Ready"
	}
	if s.Disruption != "" {
		text += ", DisruptionTarget"
	}
	if s.Terminal() && s.Sandbox == "False" {
		text += ", sandbox gone"
	}
	return text
}

// Mark points at one event.
type Mark struct {
	Event Event  `json:"event"`
	Label string `json:"label"`
}

// Marks reports whether m points at e.
func (m *Mark) Marks(e Event) bool {
	return m != nil && m.Event.At == e.At && m.Event.Kind == e.Kind && m.Event.Who() == e.Who()
}

// Zero is the moment that times are shown from: the first signal, if any.
func (es Events) Zero() time.Duration {
	signal, _ := es.First(Signal)
	return signal.At
}

// Notable leaves out the brief stalls that any busy machine has.
func (es Events) Notable() Events {
	return es.Where(func(e Event) bool { return e.Kind != Stall || e.Span > 200*time.Millisecond })
}

// Text lists the events, one to a line, with times from zero.
func (es Events) Text(zero time.Duration, mark *Mark) string {
	width, nodes := 0, map[string]bool{}
	for _, e := range es {
		width = max(width, len(e.Who()))
		if e.Node != "" {
			nodes[e.Node] = true
		}
	}
	var b strings.Builder
	for _, e := range es {
		fmt.Fprintf(&b, "%+7.2fs  %-*s  %s", (e.At - zero).Seconds(), width, e.Who(), e.What())
		if len(nodes) > 1 && e.Node != "" {
			fmt.Fprintf(&b, " (%s)", e.Node)
		}
		if mark.Marks(e) {
			b.WriteString("    <- " + mark.Label)
		}
		b.WriteByte('\n')
	}
	return b.String()
}

// Excerpt is the part of the timeline that explains a failure: from the signal
// or the mark on, and at most limit events around the mark.
func (es Events) Excerpt(mark *Mark, limit int) string {
	zero := es.Zero()
	from := zero
	if mark != nil {
		from = min(from, mark.Event.At)
	}
	shown := es.Since(from).Notable()
	start := 0
	for i, e := range shown {
		if mark.Marks(e) {
			start = max(0, min(i-limit/2, len(shown)-limit))
		}
	}
	end := min(len(shown), start+limit)
	text := shown[start:end].Text(zero, mark)
	if hidden := len(shown) - (end - start); hidden > 0 {
		text += fmt.Sprintf("          (%d more events in timeline.txt)\n", hidden)
	}
	return text
}
