package timeline

import (
	"maps"
	"slices"
	"sort"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Clock reads the kernel's monotonic clock. Every sandbox and container shares
// it, and setting the date does not move it.
func Clock() time.Duration {
	var ts unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &ts) // cannot fail for this clock
	return time.Duration(ts.Nano())
}

// Recorder collects events from many goroutines.
type Recorder struct {
	origin time.Duration

	mu       sync.Mutex
	timeline Timeline
	changed  chan struct{}
}

// NewRecorder starts a timeline now.
func NewRecorder() *Recorder {
	return &Recorder{
		origin:   Clock(),
		timeline: Timeline{Format: Format, Began: time.Now(), Groups: map[string][]Group{}},
		changed:  make(chan struct{}),
	}
}

// Now is the time on this timeline.
func (r *Recorder) Now() time.Duration { return Clock() - r.origin }

// Add records that e happened now, and returns it with its time.
func (r *Recorder) Add(e Event) Event { return r.AddAt(Clock(), e) }

// AddAt records that e happened at the given reading of Clock.
func (r *Recorder) AddAt(clock time.Duration, e Event) Event {
	e.At = clock - r.origin
	r.mu.Lock()
	defer r.mu.Unlock()
	events := r.timeline.Events
	i := sort.Search(len(events), func(i int) bool { return events[i].At > e.At })
	r.timeline.Events = slices.Insert(events, i, e)
	close(r.changed)
	r.changed = make(chan struct{})
	return e
}

// SetGroups records a node's shutdown table.
func (r *Recorder) SetGroups(node string, groups []Group) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.timeline.Groups[node] = groups
}

// Timeline returns a copy of the record so far.
func (r *Recorder) Timeline() Timeline {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.timeline
	t.Events, t.Groups = slices.Clone(t.Events), maps.Clone(t.Groups)
	return t
}

// Changed is closed when the next event is recorded.
func (r *Recorder) Changed() <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.changed
}

// Stalled is how long, between from and to, the machine withheld the CPU.
// Stalls that overlap count once.
func (es Events) Stalled(from, to time.Duration) time.Duration {
	var total time.Duration
	for _, e := range slices.Backward(es.Only(Stall)) {
		start, end := max(e.At-e.Span, from), min(e.At, to)
		if end > start {
			total += end - start
			to = start
		}
	}
	return total
}
