//! Reads and writes instances' directories, with one shell script a call.

use std::collections::{BTreeMap, BTreeSet};

use adm_controllers::mark::Mark;
use adm_controllers::names::HostPath;
use adm_controllers::observed::{ASIDE_PREFIX, Directory};
use adm_controllers::plan::{InstanceFiles, Order};

use super::fleet::{CALL_DEADLINE, Machine};
use super::{Error, within};

impl Machine {
    pub(super) async fn read_directories(
        &self,
        paths: &BTreeSet<HostPath>,
    ) -> Result<BTreeMap<HostPath, Directory>, Error> {
        let doing = "reading its directories";
        let paths: Vec<_> = paths.iter().map(HostPath::as_str).collect();
        let output = self.link.run(doing, include_str!("scripts/survey.sh"), &paths).await?;
        parse_survey(&String::from_utf8_lossy(&output))
            .ok_or(Error::Command { doing, output: "the listing was cut short".into() })
    }

    pub(super) async fn write_files(&self, order: &Order, files: &InstanceFiles, is_down: bool) -> Result<(), Error> {
        let (owner, home) = (format!("instance={}", order.id), order.instance.home.as_str());
        let mut arguments = vec![owner.as_str()];
        for file in &files.marks {
            arguments.extend([
                if file.first { "first-mark" } else { "mark" },
                file.directory.as_str(),
                file.mark.text(),
            ]);
        }
        arguments.extend(files.directories.iter().flat_map(|directory| ["directory", directory.as_str(), ""]));
        arguments.extend(["config", home, &files.config]);
        if is_down {
            arguments.extend(["forget-start", home, ""]);
        }
        self.link.run("writing its files", include_str!("scripts/write.sh"), &arguments).await.map(drop)
    }

    pub(super) async fn move_aside(&self, order: &Order) -> Result<(), Error> {
        let instance = &order.instance;
        let (owner, aside) = (format!("instance={}", order.id), format!("{ASIDE_PREFIX}{}", order.id));
        let outside = instance.places.iter().map(|place| &place.path).filter(|path| !instance.home.contains(path));
        let arguments: Vec<_> =
            [&owner, &aside, instance.home.as_str()].into_iter().chain(outside.map(HostPath::as_str)).collect();
        self.link.run("moving its directories aside", include_str!("scripts/aside.sh"), &arguments).await.map(drop)
    }

    /// The last `lines` of a file.
    pub async fn tail(&self, path: &HostPath, lines: usize) -> Result<Vec<u8>, Error> {
        let (doing, lines) = ("reading the file", lines.to_string());
        within(CALL_DEADLINE, doing, self.link.run(doing, r#"tail -n "$1" "$2""#, &[&lines, path.as_str()])).await
    }
}

/// `None` unless the listing reaches its end: half of one would make things look absent.
fn parse_survey(output: &str) -> Option<BTreeMap<HostPath, Directory>> {
    // A login script may have printed something before the first separator.
    let mut fields = output.split('\0').skip(1);
    let mut found: Vec<(HostPath, Directory)> = Vec::new();
    loop {
        match (fields.next()?, fields.next()?, found.last_mut()) {
            ("end", _, _) => return Some(found.into_iter().collect()),
            ("directory", path, _) => found.push((path.into(), Directory::default())),
            ("unreadable", _, Some((_, directory))) => directory.unreadable = true,
            ("entry", name, Some((_, directory))) => directory.add_entry(name),
            ("ADM-MARK", text, Some((_, directory))) => directory.mark = Some(Mark::read(text.into())),
            ("config.json", text, Some((_, directory))) => directory.config = Some(text.into()),
            // The guard writes this in place, so it is empty for a moment at each start.
            ("started.json", text, Some((_, directory))) => {
                directory.started_with = Some(text.to_owned()).filter(|text| !text.is_empty())
            }
            ("masked", text, Some((_, directory))) => directory.masked = text.lines().map(Into::into).collect(),
            _ => return None,
        }
    }
}
