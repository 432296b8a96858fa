//! Tokens, TLS and webhooks.

use std::fs;

use adm_rig::eventually;

use crate::office::{ADA, BO, DEADLINE, Office, ROOT, assert_says};

#[test]
fn a_token_over_tls_has_its_users_rights_until_it_is_revoked_or_expires() {
    let mut office = Office::new();
    office.assert_refused(ROOT, "serve -f manifests --listen 0.0.0.0:0", "--tls-cert");
    let certify = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem -subj /CN=adm \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
    assert!(
        office
            .command("openssl", ROOT)
            .args(certify.split_whitespace())
            .output()
            .unwrap()
            .status
            .success()
    );
    office.write(
        "policy.yaml",
        "admins: ada\nservices: {read: ' robots'}\ngroups: {ci: [robots]}",
    );
    let flags = "--policy policy.yaml --listen 127.0.0.1:0 --tls-cert cert.pem --tls-key key.pem";
    office.serve(flags);
    office.assert_refused(ADA, "admin token create root", "only a superuser");
    let [lasting, expired] =
        ["", "--ttl 0s"].map(|ttl| office.json(&format!("admin token create ci {ttl}")));
    let [token, id] = ["token", "id"].map(|key| lasting[key].as_str().unwrap());

    office.serve(flags);
    let url = office.url();
    let remote =
        |line: &str| format!("{line} --server {url} --ca-file cert.pem --token-file token");
    for wrong in [
        expired["token"].as_str().unwrap(),
        &token[..token.len() - 1],
        "adm__",
    ] {
        office.write("token", wrong);
        office.assert_refused(BO, &remote("status"), "unknown, revoked or expired");
    }
    office.write("token", &format!("{token}\r\n"));
    assert_says(&office.run(BO, &remote("status")), "revision 1");
    office.assert_refused(BO, &remote("op kill 1"), "ci is not on");
    assert_eq!(
        office.audit().last().unwrap(),
        &format!("ci - 127.0.0.1, token {id} kill refused")
    );
    office.assert_refused(ROOT, &remote("destroy"), "only on the operator's machine");
    office.assert_refused(
        BO,
        &format!("status --server {url} --token-file token"),
        "certificate",
    );
    assert_eq!(
        office
            .curl(&["--cacert", "cert.pem", &format!("{url}/v1/status")])
            .0,
        401
    );
    let bearer = format!("Authorization: Bearer {token}");
    assert_eq!(
        office
            .curl(&[
                "--cacert",
                "cert.pem",
                "-H",
                &bearer,
                &format!("{url}/v1/admin/tokens")
            ])
            .0,
        404
    );

    office.run(ADA, &format!("admin token revoke {id}"));
    office.assert_refused(BO, &remote("status"), "unknown, revoked or expired");
    assert_eq!(
        office.json("admin token list")["tokens"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
    let secret = token.rsplit('_').next().unwrap();
    for entry in walkdir::WalkDir::new(office.path("state"))
        .into_iter()
        .map(Result::unwrap)
    {
        let content = fs::read(entry.path()).unwrap_or_default();
        assert!(
            !String::from_utf8_lossy(&content).contains(secret),
            "{entry:?} holds the token"
        );
    }
}

#[test]
fn only_a_signed_webhook_has_the_source_read() {
    let mut office = Office::new();
    // The key of the last form is what the text after `whsec_` decodes to.
    let secret = "whsec_b3BlbiBzZXNhbWU=";
    office.write("secret", &format!("{secret}\n"));
    office.serve("--listen 127.0.0.1:0 --webhook-secret-file secret --resync 1h");
    let sign = |key: &str, text: &str, encode: &str| {
        let script =
            format!("printf %s '{text}' | openssl dgst -sha256 -binary -hmac '{key}' | {encode}");
        String::from_utf8(
            office
                .command("sh", ROOT)
                .args(["-c", &script])
                .output()
                .unwrap()
                .stdout,
        )
        .unwrap()
    };
    let forms = [
        (
            format!(
                "X-Hub-Signature-256: sha256={}",
                sign(secret, "{}", "od -An -v -tx1 | tr -d ' \n'")
            ),
            403,
        ),
        (
            format!(
                "webhook-signature: v1,AAAA v1,{}",
                sign("open sesame", "id7.1700000000.{}", "base64 -w0")
            ),
            403,
        ),
        (format!("X-Gitlab-Token: {secret}"), 200),
    ];
    let url = office.url() + "/v1/webhook";
    let deliver = |header: &str, body| {
        office
            .curl(&[
                "-H",
                header,
                "-H",
                "webhook-id: id7",
                "-H",
                "webhook-timestamp: 1700000000",
                "-d",
                body,
                &url,
            ])
            .0
    };
    // An edit behind a link wakes no watcher.
    office.write("elsewhere.yaml", "# 0");
    std::os::unix::fs::symlink("../elsewhere.yaml", office.path("manifests/link.yaml")).unwrap();
    let first = office.json("admin sync")["revision"].as_u64().unwrap();
    for (count, (header, with_another_body)) in (1..).zip(forms) {
        office.write("elsewhere.yaml", &format!("# {count}"));
        assert_eq!(deliver(&header, "{}"), 200, "{header}");
        let is_read = || {
            (office.json("status")["revision"] == first + count)
                .then_some(())
                .ok_or(header.clone())
        };
        eventually("the next revision", DEADLINE, is_read);
        assert_eq!(deliver(&header, "{ }"), with_another_body, "{header}");
    }
    for wrong in [
        "X-Gitlab-Token: whsec_",
        "X-Hub-Signature-256: sha256=",
        "X-Other: 1",
    ] {
        assert_eq!(deliver(wrong, "{}"), 403, "{wrong}");
    }
    assert_eq!(
        office
            .audit()
            .iter()
            .filter(|line| *line == "- - 127.0.0.1 webhook refused")
            .count(),
        5
    );
}
