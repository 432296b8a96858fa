//! The end of a server's log, fit for someone who may not see its secrets.

use adm_controllers::instance::Instance;
use adm_controllers::view::redact;
use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};

use super::fleet::CALL_DEADLINE;
use super::{Error, Fleet, within};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogSource {
    /// The container's. The others are CubeFS's files.
    #[default]
    Output,
    Critical,
    Error,
    Warn,
    Info,
    Debug,
}

impl LogSource {
    fn level(self) -> Option<String> {
        (self != Self::Output).then(|| format!("{self:?}").to_lowercase())
    }
}

impl Fleet {
    pub(super) async fn read_excerpt(&self, instance: &Instance, of: LogSource, lines: usize) -> Result<String, Error> {
        let (machine, doing) = (self.machine(&instance.host.access), "reading the log");
        let secrets = instance.secrets.iter().map(|(fingerprint, reference)| {
            let secret = self.reveal(reference).filter(|secret| secret.fingerprint == *fingerprint)?;
            serde_json::from_str(&secret.json).ok()
        });
        let secrets: Vec<_> = secrets.collect::<Option<_>>().ok_or_else(|| Error::Command {
            doing,
            output: "a secret of its config has changed or cannot be read, so it cannot be masked; use `adm logs`"
                .into(),
        })?;
        let log = match of.level() {
            Some(level) => {
                let (folder, module) = instance.role().log_names();
                let bytes = machine.tail(&instance.logs.join(&format!("{folder}/{module}_{level}.log")), lines).await?;
                String::from_utf8_lossy(&bytes).into_owned()
            }
            None => {
                let output =
                    async { machine.output(instance.name.as_str(), Some(lines), false).await?.try_collect().await };
                within(CALL_DEADLINE, doing, output).await?
            }
        };
        Ok(redact(&log, &secrets))
    }
}
