//! The progress bars, which are drawn only when a person watches the run on a terminal.

use std::borrow::Cow;
use std::io::IsTerminal;
use std::sync::Mutex;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};

/// The bar of the run, and that of a download while there is one.
pub(super) struct Progress {
    bars: MultiProgress,
    bar: ProgressBar,
    download: Mutex<Option<ProgressBar>>,
}

impl Progress {
    /// Starts a spinner that counts nothing yet.
    pub fn start() -> Progress {
        let is_watched = std::io::stdout().is_terminal() && std::io::stderr().is_terminal();
        let bars = MultiProgress::with_draw_target(if is_watched {
            ProgressDrawTarget::stderr()
        } else {
            ProgressDrawTarget::hidden()
        });
        let bar = bars.add(ProgressBar::no_length().with_style(bar_style("{spinner} {elapsed} {wide_msg}")));
        if is_watched {
            bar.enable_steady_tick(Duration::from_millis(100));
        }
        Progress { bars, bar, download: Mutex::default() }
    }

    /// Turns the spinner into a bar that counts up to `pairs`.
    pub fn count_pairs(&self, pairs: u64) {
        self.bar.set_length(pairs);
        self.bar.set_style(bar_style("{spinner} {bar:30} {pos}/{len} {elapsed} {wide_msg}"));
    }

    /// Returns the number of pairs that the bar counts up to, if it counts any.
    pub fn pairs(&self) -> Option<u64> {
        self.bar.length()
    }

    pub fn count_finished_pair(&self) {
        self.bar.inc(1);
    }

    pub fn is_visible(&self) -> bool {
        !self.bars.is_hidden()
    }

    pub fn set_message(&self, message: impl Into<Cow<'static, str>>) {
        self.bar.set_message(message);
    }

    /// Shows how far a download is, in bytes. Its bar goes away when it is done.
    pub fn show_download(&self, done: u64, total: u64) {
        let mut download = self.download.lock().expect("drawing does not panic");
        let style = || bar_style("  {bar:30} {bytes}/{total_bytes} {bytes_per_sec}");
        let bar = download.get_or_insert_with(|| self.bars.add(ProgressBar::new(total).with_style(style())));
        bar.set_position(done);
        if done >= total {
            bar.finish_and_clear();
            *download = None;
        }
    }

    /// Hides the bars while `print` runs.
    pub fn suspend(&self, print: impl FnOnce()) {
        self.bars.suspend(print);
    }

    /// Removes the run's bar for good.
    pub fn finish(&self) {
        self.bar.finish_and_clear();
    }
}

fn bar_style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("a fixed template")
}
