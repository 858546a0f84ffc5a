package main

import (
	"fmt"
	"html"
	"slices"
	"strings"

	"oddtrace.invalid/tests/harness"
)

// The layout, in pixels.
const (
	labelWidth = 250
	panelWidth = 300
	barWidth   = 240
	lineHeight = 20
)

var panels = []struct {
	title string
	read  figure
}{{"CPU, ns a span", cpu}, {"memory above idle, MiB", memory}}

func (r row) color() string {
	switch {
	case r.ours():
		return "#0072b2"
	case r.sampler == tailSampling:
		return "#e69f00"
	}
	return "#999999"
}

// plot draws a bar for each median, with a line from the lowest run to the highest.
func (all results) plot() string {
	var body strings.Builder
	text := func(x float64, y int, style, content string) {
		fmt.Fprintf(&body, "<text x='%.0f' y='%d' %s>%s</text>\n", x, y, style, html.EscapeString(content))
	}
	const bold, right = "font-weight='bold'", "text-anchor='end'"
	y := 0
	for _, recording := range all.recordings() {
		rows := slices.DeleteFunc(all.rows(recording), func(r row) bool { return len(all.spread(recording, r.name, cpu)) == 0 })
		y += lineHeight * 3 / 2
		text(labelWidth-10, y, bold+" "+right, all.title(recording))
		for i, r := range rows {
			text(labelWidth-10, y+(i+1)*lineHeight, right, r.label)
		}
		for p, panel := range panels {
			left, largest := float64(labelWidth+p*panelWidth), 0.0
			text(left, y, bold, panel.title)
			for _, r := range all {
				if r.Recording == recording {
					largest = max(largest, panel.read(r))
				}
			}
			for i, r := range rows {
				s, baseline, scale := all.spread(recording, r.name, panel.read), y+(i+1)*lineHeight, barWidth/largest
				if len(s) == 0 {
					continue
				}
				end := left + s[len(s)-1]*scale
				fmt.Fprintf(&body, "<rect x='%.0f' y='%d' width='%.1f' height='14' fill='%s'/>\n", left, baseline-12, s.median()*scale, r.color())
				fmt.Fprintf(&body, "<path d='M%.1f %dH%.1f' stroke='black'/>\n", left+s[0]*scale, baseline-5, end)
				text(end+5, baseline, "", harness.Sprintf("%.0f", s.median()))
			}
		}
		y += len(rows) * lineHeight
	}
	return fmt.Sprintf("<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' font-family='sans-serif' font-size='12'>\n"+
		"<rect width='100%%' height='100%%' fill='white'/>\n%s</svg>\n", labelWidth+len(panels)*panelWidth, y+lineHeight, &body)
}
