//! `adm credentials` and `adm smoke`.

use adm_controllers::state::observed::proofs::{GatewayResult, Results};
use anyhow::{Result, ensure};
use clap::Args;

use super::Output;
use super::output::{count, table};
use crate::api::Client;
use crate::engine::Credentials;

/// A name that never resolves. With the variable left alone, AWS's tools would go on to an earlier gateway,
/// and with it unset, to Amazon.
const NO_ENDPOINT: &str = "http://no-gateway.invalid";

#[derive(Args)]
pub struct CredentialsArguments {
    /// A declared User, or the owner of a declared Volume
    name: String,
    #[command(flatten)]
    output: Output,
}

#[derive(Args)]
pub struct SmokeArguments {
    /// The declared Volume to write to [default: that of `rollout.smoke`, else the first]
    #[arg(long)]
    volume: Option<String>,
    #[command(flatten)]
    output: Output,
}

/// The text is for a shell's `eval`.
pub async fn credentials(
    client: &Client,
    CredentialsArguments { name, output }: CredentialsArguments,
) -> Result<()> {
    let found = client
        .credentials(name.trim_start_matches("User/").into())
        .await?;
    if found.endpoints.is_empty() {
        let causes: String = found
            .unavailable
            .iter()
            .map(|one| format!("\n  {}: {}", one.gateway, one.cause))
            .collect();
        let why = if causes.is_empty() {
            "the cluster has no ObjectNode"
        } else {
            "no gateway can be used now"
        };
        tracing::warn!("these keys come with no endpoint, because {why}{causes}");
    }
    output.print(&found, || {
        let Credentials {
            keys,
            region,
            endpoints,
            ..
        } = &found;
        let all = [
            ("ACCESS_KEY_ID", keys.access_key.as_str()),
            ("SECRET_ACCESS_KEY", &keys.secret_key),
            ("DEFAULT_REGION", region),
            (
                "ENDPOINT_URL",
                endpoints.first().map_or(NO_ENDPOINT, String::as_str),
            ),
        ];
        all.map(|(name, value)| format!("export AWS_{name}={}\n", shell_words::quote(value)))
            .concat()
    })
}

pub async fn smoke(
    client: &Client,
    SmokeArguments { volume, output }: SmokeArguments,
) -> Result<()> {
    let results: Results = client.smoke(volume.map(Into::into)).await?;
    let row = |one: &GatewayResult| {
        [
            one.gateway.clone(),
            format!("{} ms", one.milliseconds),
            one.error
                .clone()
                .unwrap_or("written, read back and deleted".into()),
        ]
    };
    output.print(&results, || {
        table(
            ["GATEWAY", "TIME", "RESULT"],
            usize::MAX,
            results.gateways.iter().map(row),
        )
    })?;
    let failed = results.failures().len();
    ensure!(
        failed == 0,
        "the smoke test in {} failed through {}",
        results.volume,
        count(failed, "gateway")
    );
    Ok(())
}
