//! What `--ref` and the other flags may name.

use super::{Team, assert_mentions};

#[test]
fn a_tag_or_a_commit_is_followed_although_the_branch_moves_on() {
    for hash in ["sha1", "sha256"] {
        let mut team = Team::with_hash(hash);
        let [first, second, third, fourth] =
            ["warn", "info", "debug", "error"].map(|level| team.publish_level(level));
        team.repository
            .git(&["tag", "--annotate", "--message=One", "v1", &third]);
        // No branch can pose as a commit.
        team.repository.git(&[
            "push",
            "--tags",
            team.repository.url(),
            &format!("{fourth}:refs/heads/{first}"),
        ]);
        team.repository.git(&[
            "push",
            team.repository.url(),
            &format!("{fourth}:refs/heads/{}", &second[..8]),
        ]);
        for (reference, commit) in [
            (&*first, &first),
            (&second[..8], &second),
            ("v1", &third),
            ("trunk", &fourth),
        ] {
            team.serve(&["--ref", reference]);
            assert_eq!(team.until_applied(commit)["source"]["ref"], reference);
        }
    }
}

#[test]
fn a_ref_that_is_gone_or_ambiguous_changes_nothing() {
    let mut team = Team::new();
    let good = team.repository.publish("Begin");
    let url = team.repository.url().to_owned();
    team.repository.git(&[
        "push",
        &url,
        "HEAD:refs/heads/live",
        "HEAD:refs/heads/not/refs/heads/live",
    ]);
    team.serve(&["--ref", "live"]);
    team.until_applied(&good);

    team.repository.git(&["push", &url, ":refs/heads/live"]);
    team.until_refused("has no branch, tag or commit `live`", &good);
    team.publish_level("info");
    team.repository.git(&[
        "push",
        "--atomic",
        &url,
        "HEAD:refs/heads/live",
        "HEAD:refs/tags/live",
    ]);
    team.until_refused("both a branch and a tag", &good);
    team.serve(&["--ref", &"1".repeat(40)]);
    team.until_refused("has no branch, tag or commit `111", &good);
}

#[test]
fn flags_that_git_could_misread_are_bad_usage() {
    let team = Team::new();
    let cases: [(&[&str], &str); 9] = [
        (&["--git=--upload-pack=true"], "begins with `-`"),
        (&["--git=ext::true"], "only from paths"),
        (&["--git=ftp://ada:hunter2@127.0.0.1/x"], "only from paths"),
        (
            &["--git=origin.git", "--ref=--all"],
            "not the name of a branch",
        ),
        (
            &["--git=origin.git", "--ref=a:b"],
            "not the name of a branch",
        ),
        (
            &["--git=origin.git", "--path=../x"],
            "inside the repository",
        ),
        (&["--git=origin.git", "-f", "clone"], "cannot be used with"),
        (&["-f", "clone", "--require-signed"], "cannot be used with"),
        (&[], "--git"),
    ];
    for (flags, words) in cases {
        let text = team.run(2, &[&["serve"], flags].concat());
        assert_mentions(&text, &[words]);
        assert!(
            !text.contains("hunter2") && !team.path("state").exists(),
            "{text}"
        );
    }
}
