//! How a store is written down.

use adm::store::Location;

use crate::fixture::parse;

#[test]
fn a_location_is_shown_in_a_form_that_reads_back_the_same() {
    let here = std::env::current_dir().unwrap();
    for (written, shown) in [
        ("sqlite", "sqlite"),
        (
            "etcd://A.example:1,[0::1]:2/",
            "etcd://a.example:1,[::1]:2/adm",
        ),
        (
            "etcd://h:1/a/b/?lease=1m&history=all&quota=1KiB",
            "etcd://h:1/a/b?lease=60s&history=all&quota=1024",
        ),
        (
            "etcd://h:1?key=/k&cert=/c&ca=/a%26b c+d",
            "etcds://h:1/adm?ca=/a%26b%20c+d&cert=/c&key=/k",
        ),
        (
            "etcds://u%40x@h:1?password-file=/p&lease=10s",
            "etcds://u%40x@h:1/adm?password-file=/p",
        ),
    ] {
        let location = parse(written);
        assert_eq!(location.to_string(), shown);
        assert_eq!(
            serde_json::from_value::<Location>(serde_json::json!(location)).unwrap(),
            location
        );
    }
    assert_eq!(
        parse("etcd://h:1?ca=ca.pem"),
        parse(&format!("etcd://h:1?ca={}/ca.pem", here.display()))
    );
}

#[test]
fn a_mistake_is_named_and_a_password_is_never_repeated() {
    for (written, words) in [
        ("http://h:1", "a store is `sqlite` or"),
        ("etcd://", "is not HOST:PORT"),
        ("etcd://h", "`h` is not HOST:PORT"),
        ("etcd://h:1,h:0", "`h:0` is not HOST:PORT"),
        ("etcd://::1:5", "is not HOST:PORT"),
        ("etcd://@h:1", "the user"),
        ("etcd://h:1/a//b", "the prefix `/a//b`"),
        ("etcd://u:secret@h:1", "password-file"),
        ("etcd://u:secret?/x@h:1", "password-file"),
        ("etcd://u@h:1?password=secret", "password-file"),
        ("etcd://h:1?tls=1", "no option `tls`"),
        ("etcd://h:1?ca", "`ca` must be the path"),
        ("etcd://h:1?ca=/a&ca=/b", "twice"),
        ("etcd://h:1?lease=1s", "from 2s"),
        ("etcd://h:1?lease=2500ms", "whole seconds"),
        ("etcds://h:1?cert=/c", "`cert` needs `key`"),
        ("etcd://h:1?cert=/c&key=/k", "needs TLS"),
        ("etcd://h:1?password-file=/p", "needs `USER@`"),
    ] {
        let message = written.parse::<Location>().unwrap_err().to_string();
        assert!(
            message.contains(words) && !message.contains("secret"),
            "{written}: {message}"
        );
    }
}
