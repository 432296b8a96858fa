//! A cluster with a declared volume, and a mount of it.

use std::sync::LazyLock;

use adm_controllers::model::block::Reason;
use adm_controllers::model::role::Role::{Client, Master};

use crate::layout::{Layout, ip};
use crate::outside::Scene;
use crate::run::{Run, simulate};
use crate::{LIVE, cut_everywhere};

pub static MOUNTED: LazyLock<Scene> = LazyLock::new(|| {
    let story = async |run: &mut Run| run.establish(std::iter::empty()).await;
    simulate(&LIVE, &Layout::with_mount(), 0, story).unwrap_or_else(|failure| panic!("{failure}"))
});

#[test]
fn a_volume_and_its_mount_end_the_same_wherever_they_are_cut_off() {
    cut_everywhere(&LIVE, |layout| *layout = Layout::with_mount());
}

#[test]
fn a_mount_that_is_in_use_follows_new_masters_only_once_it_is_free() {
    let story = async |run: &mut Run| {
        run.converge().await?;
        run.world(|world| world.machine(ip(5)).uses_mount = true);
        run.edit(|layout| layout.placed.extend([(Master, [2, 3, 4].into())]))
            .await;
        run.until("only the mount is held", |status| {
            let mut blocked = status
                .instances
                .iter()
                .filter_map(|it| Some((it.role, it.block.as_ref()?.reason)));
            blocked.next() == Some((Client, Reason::InUse))
        })
        .await?;
        run.world(|world| world.machine(ip(5)).uses_mount = false);
        run.finish().await.map(drop)
    };
    simulate(&MOUNTED, &Layout::with_mount(), 0, story)
        .unwrap_or_else(|failure| panic!("{failure}"));
}
