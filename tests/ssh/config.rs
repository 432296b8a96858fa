//! The way to a host: the manifests, over what `ssh -G` makes of the config, over the defaults.

use std::fs;
use std::path::{Path, PathBuf};

use adm::ssh::{Agent, Client, Error, Keys, Settings, resolve};
use adm_controllers::model::host::SshAccess;
use adm_controllers::model::ssh::Jump;
use tempfile::TempDir;

use crate::fixture::client;

fn host(name: &str) -> SshAccess {
    SshAccess {
        hostname: name.into(),
        ..SshAccess::default()
    }
}

/// `text` is the user's config. In it, `EXTRA` is a file that gives port 7 to the hosts `*1`, and `SELF` is itself.
fn route_in(home: &Path, text: &str, access: &SshAccess) -> Result<Settings, Error> {
    let (config, extra) = (home.join(".ssh/config"), home.join("extra"));
    fs::create_dir_all(home.join(".ssh")).unwrap();
    fs::write(&extra, "Host *1\nPort 7").unwrap();
    let text = text
        .replace("EXTRA", extra.to_str().unwrap())
        .replace("SELF", config.to_str().unwrap());
    fs::write(config, text).unwrap();
    resolve(
        access,
        &Client {
            user: "me".into(),
            folder: "/manifests".into(),
            ..client(home)
        },
    )
}

fn route(text: &str, access: &SshAccess) -> Result<Settings, Error> {
    route_in(TempDir::new().unwrap().path(), text, access)
}

/// Each hop, nearest first.
fn way(text: &str, access: &SshAccess) -> String {
    let target = route(text, access).unwrap();
    let hops: Vec<_> = std::iter::successors(Some(&target), |hop| hop.jump.as_deref()).collect();
    hops.iter()
        .rev()
        .map(|hop| format!("{}@{}:{}", hop.user, hop.hostname, hop.port))
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn the_file_is_read_as_openssh_reads_it() {
    for (text, expected) in [
        ("", "root@h1:22"),
        ("Host h?\nPort 1\nHost *\nPort 2\nUser ops", "ops@h1:1"),
        ("User first\nHost h1\nUser second", "first@h1:22"),
        (
            "Host * !h1\nPort 1\nHost other h1\nHostName %h.example",
            "root@h1.example:22",
        ),
        (
            "# it's\r\n\tHOST=h1\r\n port = 3 # why\r\nUser \"a b\"\r\nAddKeysToAgent 1h\r\n",
            "a b@h1:3",
        ),
        (
            "Host h1\nPort 1\nMatch host other\nUser wrong\nMatch exec \"true\"\nUser right",
            "right@h1:1",
        ),
        (
            "HostName a.example\nMatch host b,*.example originalhost h1 !localuser you\nPort 4",
            "root@a.example:4",
        ),
        ("Host other\nMatch all\nPort 5", "root@h1:5"),
        ("Host h*\nInclude EXTRA\nUser after", "after@h1:7"),
        ("Host other\nInclude EXTRA", "root@h1:22"),
        (
            "Host h1\nProxyJump a,ssh://u@b:2\nHost a\nProxyJump c:3",
            "me@c:3 me@a:22 u@b:2 root@h1:22",
        ),
        (
            "Host gate\nProxyJump none\nHost *\nProxyJump %r@gate\nProxyCommand x",
            "root@gate:22 root@h1:22",
        ),
    ] {
        assert_eq!(way(text, &host("h1")), expected, "{text}");
    }
}

#[test]
fn the_system_file_fills_in_what_the_users_leaves_open() {
    let home = TempDir::new().unwrap();
    fs::write(
        home.path().join("ssh_config"),
        "Host h1\nPort 2\nUser system",
    )
    .unwrap();
    let settings = route_in(home.path(), "Host h1\nPort 1\nHost other", &host("h1")).unwrap();
    assert_eq!((settings.port, settings.user.as_str()), (1, "system"));
}

#[test]
fn the_manifests_outrank_the_file() {
    let text = "Host h1\nProxyJump gate\nUser file\nPort 1\nIdentityFile ~/%r@%h\nIdentityFile /b\n\
                UserKnownHostsFile /k /l\nGlobalKnownHostsFile /g\nStrictHostKeyChecking accept-new";
    let home = TempDir::new().unwrap();
    let home = home.path();
    let file = route_in(home, text, &host("h1")).unwrap();
    assert_eq!(
        file.keys,
        Keys::Any(vec![home.join("file@h1"), "/b".into()], Agent::Last)
    );
    assert_eq!(file.known_hosts_file, Path::new("/k"));
    assert_eq!(
        file.other_known_hosts_files,
        ["/l", "/g"].map(PathBuf::from)
    );
    assert!(file.accept_new_host_keys);
    assert_eq!(
        file.origin,
        [format!("`Host h1` at {}/.ssh/config:1", home.display())]
    );

    let mut access = SshAccess {
        user: Some("ops".into()),
        port: Some(22),
        key_file: Some("key".into()),
        known_hosts_file: Some("~/known".into()),
        accept_new_host_keys: Some(false),
        ..host("h1")
    };
    let manifest = route_in(home, text, &access).unwrap();
    assert_eq!(manifest.keys, Keys::Only("/manifests/key".into()));
    assert_eq!(
        (manifest.known_hosts_file, manifest.other_known_hosts_files),
        (home.join("known"), vec!["/g".into()])
    );
    assert!(!manifest.accept_new_host_keys);
    assert!(
        matches!(manifest.jump.unwrap().keys, Keys::Any(files, _) if files[0] == Path::new("/manifests/key"))
    );
    assert_eq!(way(text, &access), "me@gate:22 ops@h1:22");
    for (jumps, expected) in [
        ("none", "ops@h1:22"),
        ("a, u@[::1]:2", "ops@a:22 u@::1:2 ops@h1:22"),
    ] {
        access.proxy_jump = Some(Jump::chain(jumps).unwrap());
        assert_eq!(way(text, &access), expected);
    }
}

#[test]
fn what_cannot_be_followed_is_refused_with_its_cause() {
    for (text, expected) in [
        ("\nPort 0", "config line 2: Bad port"),
        ("User", "config line 1: no argument"),
        ("Include SELF", "Too many recursive"),
        ("ProxyJump gate\nProxyJump gate", "gate"),
        (
            "ProxyCommand nc %h %p\nProxyUseFdpass yes",
            "cannot follow `ProxyUseFdpass`",
        ),
        ("PubkeyAuthentication no", "only with keys"),
    ] {
        let error = route(text, &host("h1")).unwrap_err();
        assert!(
            error.needs_person() && error.to_string().contains(expected),
            "{error}"
        );
    }
    for text in ["", "a,", "@a", "a:", "a:0", "[::1", "[::1]x", "a b", "é:é"] {
        assert!(Jump::chain(text).is_err(), "{text}");
    }
}

#[test]
fn a_name_never_reaches_a_shell_as_a_command() {
    let home = TempDir::new().unwrap();
    let file = home.path().join("made");
    let name = format!("$(:>{})", file.display());
    assert!(route_in(home.path(), "Match exec \"true %h\"", &host(&name)).is_err());
    assert!(!file.exists());
}

#[test]
fn settings_stored_before_the_config_file_was_read_still_load() {
    let stored = r#"{"hostname": "h1", "port": 22, "user": "root", "keyFile": null,
                     "knownHostsFile": "~/.ssh/known_hosts", "acceptNewHostKeys": false}"#;
    assert_eq!(
        way("Port 1", &serde_json::from_str(stored).unwrap()),
        "root@h1:22"
    );
}
