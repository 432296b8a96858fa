//! How a host is reached over SSH: the manifests, over OpenSSH's client configuration, over adm's defaults.

mod jump;
mod options;
mod route;
mod settings;
mod tokens;

pub use jump::Jump;
pub use options::{Destination, Options};
pub use route::{Client, ConfigFiles};
pub use settings::{Agent, AgentSocket, Algorithms, DEFAULT_PORT, Family, Keys, Settings, Trust};
pub use tokens::Tokens;
