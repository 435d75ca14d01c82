//! The hit rate and the time saved, as one bar for each period of the history.

use std::time::Duration;

use maud::{Markup, html};
use tpucache_core::history::Span;
use tpucache_core::uplink::Lookups;

use super::parts::{Page, card};
use super::view::{View, span_name};
use super::words;

/// Of a period's width. The rest is the gap to the next.
const BAR_WIDTH: f64 = 0.78;
/// Of the chart's height, so that a little does not look like nothing.
const LOWEST_BAR: f64 = 0.015;

impl Page {
    pub(super) fn charts(&self, history: &[Lookups]) -> Markup {
        let mut total = Lookups::default();
        history.iter().for_each(|&period| total += period);
        html! {
            nav.spans #spans aria-label="Span of the charts" {
                "The whole cluster, over the last"
                @for span in Span::ALL {
                    a href={ (View { span, ..self.view.clone() }.link()) "#spans" }
                        aria-current=[(span == self.view.span).then_some("true")] { (span_name(span)) }
                }
            }
            div.pair { (self.hit_rate_chart(history, total)) (self.saved_chart(history, total)) }
        }
    }

    fn hit_rate_chart(&self, history: &[Lookups], total: Lookups) -> Markup {
        let draw = |x, period| {
            let share = words::hit_share(period)?;
            let bars = html! { (bar("miss", x, 1.0)) (bar("hit", x, share)) };
            Some((bars, format!("{} ({})", words::hit_rate(period), words::outcomes(period))))
        };
        let legend = html! {
            span.key.hit { (words::count(total.hits, "hit", "hits")) }
            span.key.miss { (words::count(total.misses, "miss", "misses")) }
        };
        card("hit-rate-chart", "Hit rate", legend, self.chart(history, "100%", "No lookups", draw))
    }

    fn saved_chart(&self, history: &[Lookups], total: Lookups) -> Markup {
        let most = history.iter().map(|period| period.saved_ms).max().unwrap_or_default();
        let draw = |x, period: Lookups| {
            let height = (period.saved_ms > 0).then(|| period.saved_ms as f64 / most as f64)?;
            Some((bar("saved", x, height), words::saved(period)))
        };
        let top = words::duration(Duration::from_millis(most));
        let legend = html! { span.key.saved { (words::saved(total)) } };
        card("saved-chart", "Time saved", legend, self.chart(history, &top, "Nothing saved", draw))
    }

    /// `draw` gives a period's bars and its value in words, unless there is nothing to show.
    fn chart(
        &self,
        history: &[Lookups],
        top: &str,
        if_none: &str,
        draw: impl Fn(usize, Lookups) -> Option<(Markup, String)>,
    ) -> Markup {
        let (span, periods) = (self.view.span, history.len());
        let ago = |before: usize| words::ago(span.period() * before as u32);
        let drawn = history.iter().enumerate().filter_map(|(x, &period)| {
            let (bars, value) = draw(x, period)?;
            Some(html! { g { title { (ago(periods - 1 - x)) ": " (value) } (bars) } })
        });
        let drawn: Vec<Markup> = drawn.collect();
        html! {
            figure {
                @if drawn.is_empty() {
                    p.plot.empty { (if_none) " in the last " (span_name(span)) "." }
                } @else {
                    span.top { (top) }
                    svg.plot viewBox={ "0 0 " (periods) " 1" } preserveAspectRatio="none" {
                        @for period in drawn { (period) }
                    }
                }
                figcaption { span { (ago(periods)) } span { (ago(periods / 2)) } span { "now" } }
            }
        }
    }
}

fn bar(class: &str, x: usize, height: f64) -> Markup {
    let height = if height > 0.0 { height.max(LOWEST_BAR) } else { 0.0 };
    let [y, height] = [1.0 - height, height].map(|share| format!("{share:.3}"));
    html! { rect class=(class) x=(x) y=(y) width=(BAR_WIDTH) height=(height) {} }
}
