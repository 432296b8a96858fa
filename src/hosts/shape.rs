//! What an instance's container looks like to Docker.

use std::collections::HashMap;
use std::time::Duration;

use adm_controllers::model::instance::HOST_ROOT;
use adm_controllers::model::names::ImageRef;
use adm_controllers::model::schema;
use adm_controllers::plan::Order;
use bollard::models::{
    ContainerCreateBody, ContainerInspectResponse, DeviceMapping, HostConfig, HostConfigLogConfig,
    ResourcesUlimits, RestartPolicy, RestartPolicyNameEnum,
};
use serde_json::json;

pub const CLUSTER_LABEL: &str = "cubefs.adm/cluster";
pub const INSTANCE_LABEL: &str = "cubefs.adm/instance";
pub const HASH_LABEL: &str = "cubefs.adm/hash";
pub const SERVER: &str = "/cfs/bin/cfs-server";
pub const CLIENT: &str = "/cfs/bin/cfs-client";
const GUARD: &str = include_str!("scripts/guard.sh");
/// A master takes up to 30 s to exit, and a datanode closes its partitions a few at a time.
pub const STOP_GRACE: Duration = Duration::from_secs(60);

pub fn restart_policy() -> Option<RestartPolicy> {
    Some(RestartPolicy {
        name: Some(RestartPolicyNameEnum::UNLESS_STOPPED),
        maximum_retry_count: None,
    })
}

pub fn open_files(limit: u32) -> Option<Vec<ResourcesUlimits>> {
    Some(vec![ResourcesUlimits {
        name: Some("nofile".into()),
        soft: Some(limit.into()),
        hard: Some(limit.into()),
    }])
}

pub fn labels<const N: usize>(pairs: [(&str, &str); N]) -> Option<HashMap<String, String>> {
    Some(
        pairs
            .into_iter()
            .map(|(name, value)| (name.into(), value.into()))
            .collect(),
    )
}

/// The environment, and the arguments for `/bin/sh`, that check an instance's identity and then run `server`.
/// The guard and all that it expects are part of the container, where no wiping of directories reaches them.
pub fn guard_command(order: &Order, server: &str) -> (Vec<(&'static str, String)>, Vec<String>) {
    let instance = &order.instance;
    // A disk's entry in the config, up to its reserve.
    let entry_of = |disk| {
        json!(format!("{disk}:"))
            .to_string()
            .trim_end_matches('"')
            .to_owned()
    };
    let fixed = schema::keys(instance.role()).filter(|key| key.fixed);
    let fixed = fixed.filter_map(|key| {
        Some(format!(
            "\"{}\": {}",
            key.name,
            instance.config.get(key.name)?
        ))
    });
    let mounting = if instance.mount.is_some() {
        include_str!("scripts/mount.sh")
    } else {
        ""
    };
    let mut environment = vec![
        ("ADM_GUARD", [GUARD, mounting].concat()),
        ("ADM_SERVER", server.into()),
        ("ADM_HOME", instance.home.to_string()),
        ("ADM_MARK", order.mark_header.clone()),
        (
            "ADM_FIXED",
            fixed
                .chain(instance.disks().map(entry_of))
                .collect::<Vec<_>>()
                .join("\n"),
        ),
        (
            "ADM_SECRETS",
            instance
                .secrets
                .keys()
                .map(ToString::to_string)
                .collect::<Vec<_>>()
                .join(" "),
        ),
        ("ADM_CLUSTER", instance.cluster.to_string()),
        ("ADM_ADDRESS", instance.key.address().to_string()),
    ];
    if instance.mount.is_some() {
        for (name, key) in [("ADM_MOUNT", "mountPoint"), ("ADM_LOGS", "logDir")] {
            let path = instance.config.get(key).and_then(|path| path.as_str());
            environment.extend(path.map(|path| (name, path.into())));
        }
    }
    let places = instance.places.iter().flat_map(|place| {
        [
            place.kind.as_str().into(),
            place.path.to_string(),
            entry_of(&place.path),
        ]
    });
    let arguments = ["-c", "eval \"$ADM_GUARD\"", instance.role().as_str()]
        .map(String::from)
        .into_iter()
        .chain(places);
    (environment, arguments.collect())
}

pub fn has_old_guard(container: &ContainerInspectResponse) -> bool {
    let environment = container
        .config
        .iter()
        .flat_map(|config| config.env.iter().flatten());
    !environment
        .filter_map(|variable| variable.strip_prefix("ADM_GUARD="))
        .any(|script| script.starts_with(GUARD))
}

/// Docker's own AppArmor profile forbids mounting, whatever the capabilities.
fn right_to_mount() -> HostConfig {
    let device = Some(String::from("/dev/fuse"));
    let fuse = DeviceMapping {
        path_on_host: device.clone(),
        path_in_container: device,
        cgroup_permissions: Some("rw".into()),
    };
    HostConfig {
        cap_add: Some(vec!["SYS_ADMIN".into(), "LINUX_IMMUTABLE".into()]),
        devices: Some(vec![fuse]),
        security_opt: Some(vec!["apparmor=unconfined".into()]),
        ..HostConfig::default()
    }
}

pub fn container(order: &Order, image: &ImageRef, network_mode: String) -> ContainerCreateBody {
    let instance = &order.instance;
    let (environment, arguments) = guard_command(
        order,
        if instance.role().is_server() {
            SERVER
        } else {
            CLIENT
        },
    );
    // Mounts made in a shared directory show on the host. A dead mount could not itself be bound.
    let shared = instance
        .mount
        .as_ref()
        .map(|mount| format!("{0}:{HOST_ROOT}{0}:rshared", mount.path.parent()));
    let rights = if shared.is_some() {
        right_to_mount()
    } else {
        HostConfig::default()
    };
    let log_limits = [("max-size", "10m"), ("max-file", "3")];
    ContainerCreateBody {
        image: Some(image.to_string()),
        user: Some("0".into()),
        entrypoint: Some(vec!["/bin/sh".into()]),
        cmd: Some(arguments),
        env: Some(
            environment
                .into_iter()
                .map(|(name, value)| format!("{name}={value}"))
                .collect(),
        ),
        labels: labels([
            (CLUSTER_LABEL, order.cluster.as_str()),
            (INSTANCE_LABEL, order.id.as_str()),
            (HASH_LABEL, instance.hash.as_str()),
        ]),
        stop_timeout: STOP_GRACE.as_secs().try_into().ok(),
        host_config: Some(HostConfig {
            network_mode: Some(network_mode),
            // Unlike a mount, a bind lets the container start when a disk's directory is missing.
            binds: Some(
                instance
                    .binds()
                    .map(|(path, inside)| format!("{path}:{inside}"))
                    .chain(shared)
                    .collect(),
            ),
            restart_policy: restart_policy(),
            ulimits: open_files(instance.open_files),
            log_config: Some(HostConfigLogConfig {
                typ: Some("json-file".into()),
                config: labels(log_limits),
            }),
            ..rights
        }),
        ..ContainerCreateBody::default()
    }
}
