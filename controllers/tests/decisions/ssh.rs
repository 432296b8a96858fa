//! The way to a host: the manifests, over the SSH config file, over the defaults.

use std::path::{Path, PathBuf};

use adm_controllers::host::SshAccess;
use adm_controllers::ssh::{Agent, Client, Config, Jump, Keys, Settings};

fn host(name: &str) -> SshAccess {
    SshAccess { hostname: name.into(), ..SshAccess::default() }
}

/// `Include extra` gives port 7 to the hosts `*1`; any other `Include` is the file itself.
fn route(text: &str, access: &SshAccess) -> Result<Settings, String> {
    let includes = |name: &str| Ok(vec![(name.into(), if name == "extra" { "Host *1\nPort 7" } else { text }.into())]);
    let client = Client { user: "me".into(), home: "/home/me".into(), folder: "/manifests".into() };
    client.route(access, &Config::parse(Path::new("config"), text, &includes)?)
}

/// Each hop, nearest first.
fn way(text: &str, access: &SshAccess) -> String {
    let target = route(text, access).unwrap();
    let hops: Vec<_> = std::iter::successors(Some(&target), |hop| hop.jump.as_deref()).collect();
    hops.iter().rev().map(|hop| format!("{}@{}:{}", hop.user, hop.hostname, hop.port)).collect::<Vec<_>>().join(" ")
}

#[test]
fn the_file_is_read_as_openssh_reads_it() {
    for (text, expected) in [
        ("", "root@h1:22"),
        ("Host h?\nPort 1\nHost *\nPort 2\nUser ops", "ops@h1:1"),
        ("User first\nHost h1\nUser second", "first@h1:22"),
        ("Host * !h1\nPort 1\nHost other h1\nHostName %h.example", "root@h1.example:22"),
        ("\u{feff}# it's\r\n\tHOST=h1\r\n port = 3 # why\r\nUser \"a b\"\r\nAddKeysToAgent 1h\r\nNew '", "a b@h1:3"),
        ("Host h1\nPort 1\nMatch host other\nUser wrong\nMatch exec \"true\"\nUser unsure", "root@h1:1"),
        ("HostName a.example\nMatch host b,*.EXAMPLE originalhost h1 !localuser you\nPort 4", "root@a.example:4"),
        ("Host other\nMatch all\nPort 5", "root@h1:5"),
        ("Host h*\nInclude extra\nUser after", "after@h1:7"),
        ("Host other\nInclude extra", "root@h1:22"),
        ("Host h1\nProxyJump a,ssh://u@[::1]:2\nHost a\nProxyJump b:3", "me@b:3 me@a:22 u@::1:2 root@h1:22"),
        ("Host gate\nProxyJump none\nHost *\nProxyJump %r@gate\nProxyCommand x", "root@gate:22 root@h1:22"),
    ] {
        assert_eq!(way(text, &host("h1")), expected, "{text}");
    }
}

#[test]
fn the_manifests_outrank_the_file() {
    let text = "Host h1\nProxyJump gate\nUser file\nPort 1\nIdentityFile ~/%r@%h\nIdentityFile /b\n\
                UserKnownHostsFile %d/k /l\nStrictHostKeyChecking accept-new";
    let file = route(text, &host("h1")).unwrap();
    assert_eq!(file.keys, Keys::Any(vec!["/home/me/file@h1".into(), "/b".into()], Agent::Last));
    assert_eq!((file.known_hosts_file, file.other_known_hosts_files), ("/home/me/k".into(), vec![PathBuf::from("/l")]));
    assert!(file.accept_new_host_keys);
    assert_eq!(file.origin, ["`Host h1` at config:1"]);

    let mut access = SshAccess {
        user: Some("ops".into()),
        port: Some(22),
        key_file: Some("key".into()),
        known_hosts_file: Some("~/known".into()),
        accept_new_host_keys: Some(false),
        ..host("h1")
    };
    let manifest = route(text, &access).unwrap();
    assert_eq!(manifest.keys, Keys::Only("/manifests/key".into()));
    assert_eq!((manifest.known_hosts_file, manifest.other_known_hosts_files), ("/home/me/known".into(), vec![]));
    assert!(!manifest.accept_new_host_keys);
    assert!(matches!(manifest.jump.unwrap().keys, Keys::Any(files, _) if files[0] == Path::new("/manifests/key")));
    assert_eq!(way(text, &access), "me@gate:22 ops@h1:22");
    for (jumps, expected) in [("none", "ops@h1:22"), ("a, u@b:2", "ops@a:22 u@b:2 ops@h1:22")] {
        access.proxy_jump = Some(Jump::chain(jumps).unwrap());
        assert_eq!(way(text, &access), expected);
    }
}

#[test]
fn what_cannot_be_followed_is_refused_with_its_place() {
    for (text, expected) in [
        ("\nPort 0", "config:2: `0` is not a port"),
        ("User", "config:1: User has no value"),
        ("Host \"a", "unclosed quote"),
        ("Include config", "circle"),
        ("ProxyJump gate", "give gate `ProxyJump none`"),
        ("ProxyJump a:b", "config:1: `a:b` is not a jump host"),
        ("ProxyCommand nc %h %p", "config:1: adm runs no ProxyCommand"),
    ] {
        let error = route(text, &host("h1")).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
    for text in ["", "a,", "@a", "a:", "a:0", "[::1", "[::1]x", "a b", "é:é"] {
        assert!(Jump::chain(text).is_err(), "{text}");
    }
}

#[test]
fn settings_stored_before_the_config_file_was_read_still_load() {
    let stored = r#"{"hostname": "h1", "port": 22, "user": "root", "keyFile": null,
                     "knownHostsFile": "~/.ssh/known_hosts", "acceptNewHostKeys": false}"#;
    assert_eq!(way("Port 1", &serde_json::from_str(stored).unwrap()), "root@h1:22");
}
