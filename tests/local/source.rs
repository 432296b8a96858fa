//! Reading a folder: whole, or not at all.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use adm::source::folder;
use adm_controllers::model::diagnostic::Code;
use tempfile::TempDir;

use crate::fixture::put;

const LARGEST_FILE: usize = 4 << 20;

#[test]
fn only_visible_yaml_files_are_read_at_any_depth() {
    let temp = TempDir::new().unwrap();
    // The folder's own name may begin with a dot.
    let root = temp.path().join(".manifests");
    let ignored = [
        ".hidden.yaml",
        ".git/c.yaml",
        "sub/.old/c.yaml",
        ".a.yaml.swp",
        "a.yaml~",
        "#a.yaml#",
        "4913",
    ];
    for name in ignored
        .into_iter()
        .chain(["a.yaml", "sub/deep.yaml/b.yml", "../outside/c.yaml"])
    {
        put(root.join(name), "text");
    }
    for (target, link) in [
        ("../outside", "linked"),
        ("user@host.1234", ".#a.yaml"),
        ("gone", "README.md"),
    ] {
        symlink(target, root.join(link)).unwrap();
    }
    let files = folder::read(&root).unwrap();
    let names: Vec<_> = files.keys().map(|name| name.as_str()).collect();
    assert_eq!(names, ["a.yaml", "linked/c.yaml", "sub/deep.yaml/b.yml"]);
}

#[test]
fn names_that_are_not_utf_8_stay_apart() {
    let temp = TempDir::new().unwrap();
    for name in [b"\xe8.yaml", b"\xe9.yaml"] {
        put(temp.path().join(OsStr::from_bytes(name)), "text");
    }
    assert_eq!(folder::read(temp.path()).unwrap().len(), 2);
}

#[test]
fn a_byte_order_mark_gives_the_encoding_and_is_dropped() {
    let (temp, marked) = (TempDir::new().unwrap(), "\u{feff}name: café\n");
    let utf_16 =
        |bytes: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    for bytes in [
        marked.into(),
        utf_16(u16::to_le_bytes),
        utf_16(u16::to_be_bytes),
    ] {
        put(temp.path().join("a.yaml"), bytes);
        assert_eq!(
            folder::read(temp.path()).unwrap()[&"a.yaml".into()],
            "name: café\n"
        );
    }
}

#[test]
fn one_file_that_cannot_be_read_refuses_the_folder_and_is_named() {
    type Make = fn(&Path);
    let cases: [(&str, Make, Code, usize); 6] = [
        (
            "latin-1.yaml",
            |path| put(path, b"a: 1\nb: 2\nc: caf\xe9\n"),
            Code::Unreadable,
            3,
        ),
        (
            "fifo.yaml",
            |path| assert!(Command::new("mkfifo").arg(path).status().unwrap().success()),
            Code::Unreadable,
            1,
        ),
        (
            "dangling.yaml",
            |path| symlink("gone", path).unwrap(),
            Code::Unreadable,
            1,
        ),
        (
            "dangling-folder",
            |path| symlink("gone", path).unwrap(),
            Code::Unreadable,
            1,
        ),
        (
            "loop",
            |path| symlink(".", path).unwrap(),
            Code::Unreadable,
            1,
        ),
        (
            "large.yaml",
            |path| put(path, vec![b'#'; LARGEST_FILE + 1]),
            Code::TooLarge,
            1,
        ),
    ];
    for (name, make, code, line) in cases {
        let temp = TempDir::new().unwrap();
        put(temp.path().join("good.yaml"), "text");
        make(&temp.path().join(name));
        let faults = folder::read(temp.path()).expect_err(name);
        let found: Vec<_> = faults
            .iter()
            .map(|fault| (fault.at.file.as_str(), fault.code, fault.at.line))
            .collect();
        assert_eq!(found, [(name, code, line)]);
    }
}

#[test]
fn a_folder_holds_32_mib_and_no_more() {
    let temp = TempDir::new().unwrap();
    put(temp.path().join("0.yaml"), vec![b'#'; LARGEST_FILE]);
    (1..8).for_each(|copy| symlink("0.yaml", temp.path().join(format!("{copy}.yaml"))).unwrap());
    assert_eq!(folder::read(temp.path()).map(|files| files.len()), Ok(8));
    put(temp.path().join("8.yaml"), "#");
    assert_eq!(
        folder::read(temp.path())
            .map(|files| files.len())
            .unwrap_err()[0]
            .code,
        Code::TooLarge
    );
}

#[test]
fn an_admignore_has_the_syntax_and_the_reach_of_a_gitignore() {
    let temp = TempDir::new().unwrap();
    for name in [
        "a.YAML",
        "ci.yml",
        "charts/c.yaml",
        "sub/ci.yml",
        "sub/b.yaml",
        "sub/x-1.yaml",
        "x-2.yaml",
    ] {
        put(temp.path().join(name), "text");
    }
    put(
        temp.path().join(".admignore"),
        "\u{feff}# Other tools\r\nci.yml\r\n/charts/\r\n",
    );
    put(temp.path().join("sub/.admignore"), "x-*\n!ci.yml");
    let files = folder::read(temp.path()).unwrap();
    let names: Vec<_> = files.keys().map(|name| name.as_str()).collect();
    assert_eq!(names, ["a.YAML", "sub/b.yaml", "sub/ci.yml", "x-2.yaml"]);
}

#[test]
fn folders_that_each_link_twice_to_the_next_are_refused() {
    let temp = TempDir::new().unwrap();
    for depth in 0..30 {
        put(temp.path().join(format!("{}/README", depth + 1)), "");
        put(temp.path().join(format!("{depth}/README")), "");
        for link in ["a", "b"] {
            symlink(
                format!("../{}", depth + 1),
                temp.path().join(format!("{depth}/{link}")),
            )
            .unwrap();
        }
    }
    assert_eq!(
        folder::read(&temp.path().join("0")).unwrap_err()[0].code,
        Code::TooLarge
    );
}
