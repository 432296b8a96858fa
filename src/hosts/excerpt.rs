//! The end of a server's log, fit for someone who may not see its secrets.

use adm_controllers::model::instance::Instance;
use adm_controllers::spec::redaction::Redaction;
use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::fleet::CALL_DEADLINE;
use super::{Error, Fleet, within};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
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
    pub(super) async fn read_excerpt(
        &self,
        instance: &Instance,
        of: LogSource,
        lines: usize,
    ) -> Result<String, Error> {
        let machine = self.machine(&instance.host.access);
        let doing = "reading the log";
        let mut redaction = Redaction::default();
        machine
            .read_secrets(&instance.home)
            .await?
            .iter()
            .for_each(|json| redaction.add(json));
        let log = match of.level() {
            Some(level) => {
                let bytes = machine.tail(&instance.log_file(&level), lines).await?;
                String::from_utf8_lossy(&bytes).into_owned()
            }
            None => {
                let output = async {
                    machine
                        .output(instance.name.as_str(), Some(lines), false)
                        .await?
                        .try_collect()
                        .await
                };
                within(CALL_DEADLINE, doing, output).await?
            }
        };
        Ok(redaction.apply_to_log(&log))
    }
}
