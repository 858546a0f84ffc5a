//! Precision, recall and F1 along a sweep, as SVG.

const SERIES: [(&str, &str); 3] = [("precision", "#0072b2"), ("recall", "#e69f00"), ("F1", "#000")];
const PANELS_ACROSS: usize = 2;
/// In pixels: a panel with its margins, then the corner and the size of its axes.
const PANEL: (usize, usize) = (380, 270);
const LEFT: f64 = 45.0;
const TOP: f64 = 35.0;
const WIDTH: f64 = 310.0;
const HEIGHT: f64 = 185.0;
const LEGEND_HEIGHT: usize = 30;
/// Series stand this far apart, so that their whiskers do not hide each other.
const DODGE: f64 = 4.0;

pub struct Point {
    pub x: usize,
    /// The mean and the standard deviation of each of [`SERIES`].
    pub figures: [(f64, f64); 3],
}

pub struct Panel {
    pub title: String,
    /// At least two, evenly spaced and in order.
    pub points: Vec<Point>,
}

/// `None` if there is nothing to draw.
pub fn draw(panels: &[Panel], x_title: &str) -> Option<String> {
    panels.first()?;
    let width = PANEL.0 * PANELS_ACROSS;
    let height = PANEL.1 * panels.len().div_ceil(PANELS_ACROSS) + LEGEND_HEIGHT;
    let mut lines = vec![
        format!(
            "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' \
             font-family='sans-serif' font-size='12' text-anchor='middle'>"
        ),
        "<rect width='100%' height='100%' fill='#fff'/>".to_owned(),
        text(560.0, 20.0, "whiskers: one standard deviation over seeds"),
    ];
    for (x, (name, colour)) in [50.0, 160.0, 270.0].into_iter().zip(SERIES) {
        lines.push(format!("<path d='M{x} 16h20' stroke='{colour}' stroke-width='2'/>"));
        lines.push(format!("<text x='{}' y='20' text-anchor='start'>{name}</text>", x + 25.0));
    }
    for (at, panel) in panels.iter().enumerate() {
        let (x, y) = (at % PANELS_ACROSS * PANEL.0, at / PANELS_ACROSS * PANEL.1 + LEGEND_HEIGHT);
        lines.push(format!("<g transform='translate({x} {y})'>"));
        panel.draw(x_title, &mut lines);
        lines.push("</g>".to_owned());
    }
    Some(lines.join("\n") + "\n</svg>\n")
}

impl Panel {
    fn draw(&self, x_title: &str, lines: &mut Vec<String>) {
        let x = |at: usize| LEFT + WIDTH * (at as f64 + 0.5) / self.points.len() as f64;
        let y = |value: f64| TOP + HEIGHT * (1.0 - value.clamp(0.0, 1.0));
        lines.push(text(LEFT + WIDTH / 2.0, TOP - 12.0, &self.title));
        lines.push(text(LEFT + WIDTH / 2.0, TOP + HEIGHT + 34.0, x_title));
        for value in [0.0, 0.2, 0.4, 0.6, 0.8, 1.0] {
            lines.push(format!("<path d='M{LEFT} {:.1}h{WIDTH}' stroke='#ddd'/>", y(value)));
            lines.push(text(LEFT - 15.0, y(value) + 4.0, &format!("{value:.1}")));
        }
        for (at, point) in self.points.iter().enumerate() {
            lines.push(text(x(at), TOP + HEIGHT + 16.0, &point.x.to_string()));
        }
        for (series, (_, colour)) in SERIES.into_iter().enumerate() {
            let (mut line, mut whiskers) = (String::new(), String::new());
            for (at, point) in self.points.iter().enumerate() {
                let (mean, deviation) = point.figures[series];
                let x = x(at) + DODGE * (series as f64 - 1.0);
                line += &format!(" {x:.1} {:.1}", y(mean));
                whiskers +=
                    &format!("M{x:.1} {:.1}V{:.1}", y(mean - deviation), y(mean + deviation));
            }
            lines.push(format!(
                "<path d='M{line}' fill='none' stroke='{colour}' stroke-width='2'/>"
            ));
            lines.push(format!("<path d='{whiskers}' stroke='{colour}'/>"));
        }
    }
}

fn text(x: f64, y: f64, content: &str) -> String {
    let content = content.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    format!("<text x='{x:.1}' y='{y:.1}'>{content}</text>")
}
