package top

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/nettb/nettb/internal/cli/flows"
)

const (
	framesPerSecond = 20
	// The first rates come sooner than the interval.
	firstInterval = 250 * time.Millisecond
)

// Show fills the terminal with the live view, until the user quits or ctx ends.
func Show(ctx context.Context, terminal io.Writer, options Options) error {
	sampling := options
	sampling.Filter.Throttled = false // a key can turn it off
	monitor := newMonitor(sampling)
	first, err := monitor.snapshot(ctx)
	if err != nil {
		return err
	}
	s := &screen{Options: options, shown: first, sample: func(time.Time) tea.Msg {
		taken, err := monitor.snapshot(ctx)
		return sampled{taken, err}
	}}
	s.relist()
	_, err = tea.NewProgram(s, tea.WithContext(ctx), tea.WithOutput(terminal), tea.WithFPS(framesPerSecond), tea.WithoutSignalHandler()).Run()
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

type sampled struct {
	snapshot
	err error
}

// screen is the live view's state. Keys change some of its Options.
type screen struct {
	Options
	sample    func(time.Time) tea.Msg
	processes flows.Processes

	shown   snapshot
	failure error       // of the last sample
	listed  []flows.Row // what the search leaves of shown's flows, grouped and in order
	widths  map[string]int

	width, height int
	scroll, page  int
	search        string
	// only is the one limit on show, by the name in its meter, or empty for all.
	only string

	// cursor is the selected row's place in the list. It stays at the top until the user selects a subject.
	cursor      int
	selected    subject
	isSelecting bool
	// outcome is that of the last action, which may still be under way.
	outcome  acted
	actions  []action
	isActing bool

	isPaused, isTyping, showsHelp bool
	frame                         string
}

func (s *screen) Init() tea.Cmd { return tea.Tick(min(firstInterval, s.Interval), s.sample) }

func (s *screen) Update(message tea.Msg) (tea.Model, tea.Cmd) {
	var next tea.Cmd
	switch message := message.(type) {
	case sampled:
		next = tea.Tick(s.Interval, s.sample)
		if s.failure = message.err; message.err == nil && !s.isPaused {
			s.shown = message.snapshot
			s.relist()
		}
	case acted:
		s.outcome, s.actions, s.isActing = message, message.actions, false
	case tea.WindowSizeMsg:
		s.width, s.height, s.widths = message.Width, message.Height, nil
	case tea.KeyPressMsg:
		next = s.press(message)
	case tea.PasteMsg:
		if s.isTyping {
			s.setSearch(s.search + message.Content)
		}
	default:
		return s, nil
	}
	s.frame = s.draw()
	return s, next
}

func (s *screen) View() tea.View { return tea.View{Content: s.frame, AltScreen: true} }

// relist works out the list. Unless it depends on them, processes are left until a flow is drawn.
func (s *screen) relist() {
	rows := s.shown.rows
	if s.Grouping != "" || s.search != "" {
		s.processes.Find(rows)
	}
	if s.search != "" || s.only != "" || s.Filter.Throttled {
		matches := searchFor(s.search)
		rows = flows.Keep(slices.Clone(rows), func(row *flows.Row) bool {
			return (s.only == "" || s.only == limitName(row.Target, row.Direction)) && s.Filter.Matches(row) && matches(row)
		})
	}
	s.listed = s.Order.First(s.Grouping.Group(rows), s.Flows)
	// A selection that has left the list selects nothing, or a key would limit what has taken its place.
	if s.cursor = 0; s.isSelecting {
		s.cursor = slices.IndexFunc(s.listed, func(row flows.Row) bool { return s.subjectOf(&row) == s.selected })
	}
}

// moveCursor selects the row that is so many further down.
func (s *screen) moveCursor(rows int) {
	if len(s.listed) > 0 {
		s.cursor = max(0, min(s.cursor+rows, len(s.listed)-1))
		s.selected, s.isSelecting = s.subjectOf(&s.listed[s.cursor]), true
	}
}
