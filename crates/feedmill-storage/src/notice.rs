//! Tells the user why a run stands still, since a long wait for a server looks like a hang.

use std::sync::OnceLock;

pub static REPORTER: OnceLock<fn(&str)> = OnceLock::new();

/// Gives `report` each line about a long wait for a server, on a thread that may block. Without
/// this call, the lines go to standard error. Only the first call counts.
pub fn report_waits_to(report: fn(&str)) {
    _ = REPORTER.set(report);
}
