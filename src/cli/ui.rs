//! `adm ui`.

use anyhow::Result;
use serde_json::json;

use super::Output;
use super::output::{note, roughly};
use crate::api::Client;
use crate::api::bodies::LoginLink;
use crate::clock::{Clock, SystemClock};

pub async fn run(client: &Client, output: Output) -> Result<()> {
    let LoginLink {
        page,
        code,
        expires,
    } = client.login_link().await?;
    // A browser keeps what follows `#` out of requests, and so out of every log on the way.
    let url = format!("{page}/#login={code}");
    output.print(
        &json!({ "url": url, "page": page, "expires": expires }),
        || url.clone(),
    )?;
    let left = SystemClock.now().gap(expires) + std::time::Duration::from_secs(1);
    note(format!(
        "The link works once, within {}, and has your rights.",
        roughly(left)
    ));
    Ok(())
}
