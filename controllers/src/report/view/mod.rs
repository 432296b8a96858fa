//! What the web page and `adm graph` show. Nothing here is stored, and no decision rests on it.

mod detail;
mod graph;
mod overview;
mod preview;
mod topology;

pub use detail::{InstanceDetail, Origin, Setting};
pub use graph::{Edge, Graph, Node};
pub use overview::{OperationSummary, Overview, Trouble};
pub use preview::Preview;
pub use topology::{HostTile, InstanceTile, Nodeset, State, Usage, Zone, zones};
