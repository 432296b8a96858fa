//! The dotted names of queues.

use crate::model::names::QueueName;

pub(crate) const ROOT: &str = "root";
pub(crate) const DEFAULT: &str = "default";

impl Default for QueueName {
    fn default() -> Self {
        DEFAULT.into()
    }
}

impl QueueName {
    /// The root's name may be left out, and is.
    pub fn parse(text: &str) -> Self {
        text.strip_prefix("root.").unwrap_or(text).into()
    }

    pub(crate) fn parent(&self) -> Option<Self> {
        let above = self
            .as_str()
            .rsplit_once('.')
            .map_or(ROOT, |(above, _)| above);
        (self.as_str() != ROOT).then(|| above.into())
    }

    pub(crate) fn child(&self, name: &str) -> Self {
        if self.as_str() == ROOT {
            name.into()
        } else {
            format!("{self}.{name}").into()
        }
    }

    /// Itself first, and the root last.
    pub(crate) fn lineage(&self) -> impl Iterator<Item = Self> + use<> {
        std::iter::successors(Some(self.clone()), Self::parent)
    }

    pub fn contains(&self, other: &Self) -> bool {
        other.lineage().any(|above| above == *self)
    }
}
