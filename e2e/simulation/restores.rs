//! Every master loses its store, and a person restores a backup.

use adm_controllers::model::block::Reason;
use adm_controllers::model::caller::Caller;
use adm_controllers::model::instance::PlaceKind;
use adm_controllers::model::role::Role::{DataNode, Master};
use adm_controllers::state::rescue::Source;
use adm_controllers::workflows::request::Request;
use adm_controllers::workflows::rescue::Rescue;

use crate::layout::Layout;
use crate::outside::Scene;
use crate::run::{Run, Verdict, simulate};
use crate::world::{Masters, World};
use crate::{LIVE, cut_everywhere};

impl World {
    fn wipe_masters(&mut self) {
        let masters = self.containers.extract_if(.., |key, _| key.role == Master);
        for (key, container) in Vec::from_iter(masters) {
            let places = container.order.instance.places.iter();
            for store in places.filter(|place| place.kind == PlaceKind::Store) {
                self.machine(key.ip).directories.remove(&store.path);
            }
            self.changed_hosts.insert(key.ip);
        }
        self.masters = Masters::default();
    }
}

impl Run {
    async fn rescue(&mut self, rescue: Rescue) -> Verdict {
        let operator = self.operator().await;
        let answer = operator
            .request(Request::Rescue(rescue), Caller::superuser("ada".into()))
            .await;
        answer
            .ok_or("the operator has ended")?
            .map(drop)
            .map_err(|refusal| refusal.to_string())
    }

    /// Takes a backup, lets `meanwhile` happen, wipes the masters, and asks for the backup to be restored.
    async fn begin_restore(&mut self, meanwhile: impl FnOnce(&mut Self)) -> Verdict {
        self.converge().await?;
        let asked = self.world(|world| world.now);
        self.rescue(Rescue::Backup).await?;
        let status = self
            .until("it is backed up", |status| {
                status
                    .last_backup
                    .as_ref()
                    .is_some_and(|it| it.taken.0 >= asked)
            })
            .await?;
        meanwhile(self);
        self.converge().await?;
        self.world(World::wipe_masters);
        self.until("it is stalled", |status| status.stalled).await?;
        let source = Source::Backup(status.last_backup.unwrap());
        self.rescue(Rescue::Restore(source.into())).await
    }
}

#[test]
fn a_restore_ends_the_same_wherever_it_is_cut_off() {
    let story = async |run: &mut Run| -> Verdict<Scene> {
        run.begin_restore(|_| {}).await?;
        run.kill_operator();
        Ok(run.outside.stage().scene.clone())
    };
    let scene =
        simulate(&LIVE, &Layout::small(), 0, story).unwrap_or_else(|failure| panic!("{failure}"));
    cut_everywhere(&scene, |_| {});
}

#[test]
fn nodes_with_a_partition_that_is_newer_than_the_backup_are_held() {
    let story = async |run: &mut Run| {
        run.begin_restore(|run| run.put((1..=3).map(|host| (DataNode, host, 99))))
            .await?;
        run.until("its three holders are held", |status| {
            let blocks = status.instances.iter().filter_map(|it| it.block.as_ref());
            let held = blocks
                .filter(|it| it.reason == Reason::UnknownToMasters && it.partitions == [99].into());
            held.count() == 3
        })
        .await
        .map(drop)
    };
    simulate(&LIVE, &Layout::small(), 0, story).unwrap_or_else(|failure| panic!("{failure}"));
}
