package contract

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nodeshutdowne2e/node-shutdown-e2e/framework/timeline"
)

var statuses = map[string]timeline.PodStatus{
	"Running":   {Phase: "Running", Ready: true, Sandbox: "True"},
	"Unready":   {Phase: "Running"},
	"Succeeded": {Phase: "Succeeded", Sandbox: "False"},
	"Failed": {
		Phase: "Failed", Reason: "Terminated", Message: "Pod was terminated in response to imminent node shutdown.",
		Sandbox: "False", Disruption: "TerminationByKubelet",
	},
	"Bare":        {Phase: "Failed", Reason: "Evicted", Sandbox: "True"},
	"FailedReady": {Phase: "Failed", Ready: true},
	"Rejected":    {Phase: "Failed", Reason: "NodeShutdown", Message: "Pod was rejected: Pod was rejected as the node is shutting down."},
}

// armed is a node whose lock is held, and on which web and the critical dns run. Each has 4 s.
const armed = `-9 - boot; -8 - lock-taken; -7 - node-ready; -6 web started; -6 dns started; -5 web Running; -5 dns Running; 0 - signal;`

const signalAt = 10 * time.Second

// script turns "SECONDS POD[/CONTAINER] KIND|STATUS [TEXT]; ..." into a record that ends 20 s
// after the signal. The pod "-" is the node. The text of a stall or a SIGTERM is its span.
func script(text string) Record {
	r := Record{Node: "n", Began: signalAt, Now: signalAt + 20*time.Second, Promises: PromisesOf(37), Tolerance: Tolerances(1)}
	r.Groups = map[string][]timeline.Group{"n": {{Priority: 0, Window: 4 * time.Second}, {Priority: 2_000_000_000, Window: 4 * time.Second}}}
	for line := range strings.SplitSeq(text, ";") {
		words := strings.Fields(line)
		if len(words) == 0 {
			continue
		}
		at, err := strconv.ParseFloat(words[0], 64)
		if err != nil {
			panic(err)
		}
		e := timeline.Event{At: signalAt + time.Duration(at*float64(time.Second)), Node: "n", Kind: timeline.Kind(words[2]), Text: strings.Join(words[3:], " ")}
		e.Pod, e.Container, _ = strings.Cut(strings.TrimPrefix(words[1], "-"), "/")
		e.Span, _ = time.ParseDuration(e.Text)
		if status, ok := statuses[words[2]]; ok {
			if status.UID = e.Pod; e.Pod == "dns" {
				status.Priority = 2_000_000_000
			}
			e.Kind, e.Status = timeline.Status, &status
		}
		r.Events = append(r.Events, e)
	}
	slices.SortStableFunc(r.Events, func(a, b timeline.Event) int { return cmp.Compare(a.At, b.At) })
	return r
}
