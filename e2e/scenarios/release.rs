//! Writes the fixture that every later release must open.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::site::Site;

#[test]
#[ignore = "`make fixture` runs it, once a release"]
fn write_the_state_and_the_marks_of_this_release() {
    let mut site = Site::new(3);
    let ssh = site.adm.home().join(".ssh");
    fs::create_dir_all(&ssh).unwrap();
    fs::copy(site.lab.key_file(), ssh.join("id_ed25519")).unwrap();
    fs::copy(site.lab.known_hosts_file(), ssh.join("known_hosts")).unwrap();
    site.layout.cluster["ssh"] = json!({"user": "root"});
    site.deploy();
    site.write_objects();
    site.edit(|layout| layout.datanode["config"]["logLevel"] = json!("info"));
    site.adm.wait();
    site.adm.run(&["admin", "token", "create", "ci"]);
    site.kill_operator();
    site.apply().unwrap();

    let fixture = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/releases")
        .join(env!("CARGO_PKG_VERSION"));
    fs::create_dir(&fixture).expect("a release's fixture is written once");
    for folder in ["manifests", "state"] {
        fs::create_dir(fixture.join(folder)).unwrap();
    }
    site.layout
        .files()
        .iter()
        .for_each(|(name, text)| fs::write(fixture.join("manifests").join(name), text).unwrap());
    let store = rusqlite::Connection::open(site.adm.state.join("adm.db")).unwrap();
    store
        .execute("VACUUM INTO ?1", [fixture.join("state/adm.db").to_str()])
        .unwrap();
    let mut marks = json!({});
    for host in site.lab.hosts() {
        for path in host
            .sh("find /data /var/lib/cubefs -name ADM-MARK -printf '%h\n'")
            .lines()
        {
            marks[host.ip().to_string()][path] =
                json!(host.sh(&format!("cat {path}/ADM-MARK")) + "\n");
        }
    }
    fs::write(fixture.join("marks.json"), format!("{marks:#}\n")).unwrap();
}
