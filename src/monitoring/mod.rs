//! What an operator tells other systems of itself: metrics, and notices to a webhook.

mod gauges;
mod meters;
mod notifier;

pub use meters::Meters;
pub use notifier::Notifier;
