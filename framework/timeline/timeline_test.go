package timeline

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

func TestFormat1OpensWhole(t *testing.T) {
	g := NewWithT(t)
	loaded, err := Load("testdata/format-1.json")
	g.Expect(err).NotTo(HaveOccurred())
	saved := filepath.Join(t.TempDir(), "timeline.json")
	g.Expect(loaded.Save(saved)).To(Succeed())
	original, _ := os.ReadFile("testdata/format-1.json")
	g.Expect(os.ReadFile(saved)).To(MatchJSON(original))

	loaded.Format++
	g.Expect(loaded.Save(saved)).To(Succeed())
	_, err = Load(saved)
	g.Expect(err).To(MatchError(ContainSubstring("has format 2")))
}

func TestStallsCountOnceAndEventsStayInOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		r := NewRecorder()
		var stalled [100]bool
		for range random.IntN(8) {
			end := 20 + random.IntN(80)
			span := random.IntN(20)
			r.AddAt(r.origin+time.Duration(end), Event{Kind: Stall, Span: time.Duration(span)})
			for i := end - span; i < end; i++ {
				stalled[i] = true
			}
		}
		from := random.IntN(100)
		to := from + random.IntN(100-from)
		want := len(slices.DeleteFunc(slices.Clone(stalled[from:to]), func(s bool) bool { return !s }))
		events := r.Timeline().Events
		if got := events.Stalled(time.Duration(from), time.Duration(to)); got != time.Duration(want) {
			t.Fatalf("%v from %d to %d: got %d, want %d", events, from, to, got, want)
		}
	}
}

func TestExcerptKeepsTheMark(t *testing.T) {
	events := Events{{Kind: Signal}}
	for i := range 100 {
		events = append(events, Event{At: time.Duration(i+1) * time.Second, Kind: SIGTERM, Pod: "web"})
	}
	NewWithT(t).Expect(events.Excerpt(&Mark{events[80], "too early"}, 10)).To(And(
		MatchRegexp(`\+80.00s  web  SIGTERM +<- too early`), ContainSubstring("91 more events")))
}
