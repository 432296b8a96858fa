//! The lifecycle node. It registers and holds its ports, but never gets a task.

use std::sync::Arc;

use crate::config::Config;
use crate::http::{self, Request, Response};
use crate::master_client::{MasterClient, MasterError};
use crate::ports::{self, ALL_INTERFACES};
use crate::role::Server;
use crate::{log, timing};

struct LcNode;

impl Server for LcNode {}

pub fn start(config: &Config) -> Result<Arc<dyn Server>, String> {
    let port = config
        .quoted_number("listen")
        .or(Err("invalid listen configuration"))?
        .unwrap_or(80);
    let masters = MasterClient::new(config)?;
    while let Err(error) = register(&masters, port) {
        log::error(&format!(
            "action[registerToMaster] cannot register this node to master err({error})"
        ));
        std::thread::sleep(timing::REGISTRATION_RETRY);
    }
    ports::occupy(ALL_INTERFACES, &port.to_string())?;
    match ports::listen(ALL_INTERFACES, &(port + 1).to_string()) {
        Ok(listener) => drop(http::serve(listener, |request| Some(respond(request)))),
        Err(error) => log::error(&format!("httpServiceStart failed: {error}")),
    }
    Ok(Arc::new(LcNode))
}

/// Under the address that a master sees, whatever `localIP` says.
fn register(masters: &MasterClient, port: u64) -> Result<(), MasterError> {
    let cluster = masters.get("/admin/getIp")?;
    masters
        .get(&format!(
            "/lcNode/add?addr={}:{port}",
            cluster["Ip"].as_str().unwrap_or_default()
        ))
        .map(drop)
}

fn respond(request: &Request) -> Response {
    match (request.path(), request.param("id").as_str()) {
        ("/stopScanner", "") => Response::text(400, "invalid task id"),
        ("/stopScanner", id) => Response::text(404, &format!("task id({id}) not exist")),
        _ => Response::not_found(),
    }
}
