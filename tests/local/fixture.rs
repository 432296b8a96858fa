//! A one-host cluster whose directories all lie in a temporary one.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use adm::hosts::{Error, Fleet, Hosts};
use adm_controllers::model::action::Action;
use adm_controllers::model::role::Role;
use adm_controllers::model::time::Timestamp;
use adm_controllers::plan::{Order, Step, Work, order};
use adm_controllers::safety::identity::Clearance;
use adm_controllers::state::ledger::Ledger;
use adm_controllers::state::observed::Observed;
use adm_controllers::state::operation::Purpose;
use adm_controllers::workflows::admission::{self, Admission};
use serde_json::json;
use tempfile::TempDir;

/// Only a failing test waits this long.
pub const DEADLINE: Duration = Duration::from_secs(30);
/// A directory's name that a shell, `printf` or JSON would change if given the chance.
pub const AWKWARD: &str = r#"it's  "a" $(echo b) `echo c` $HOME \n %s [d]* é;"#;

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn put(path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
    fs::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

pub fn program(name: &str) -> PathBuf {
    let found = std::env::split_paths(&std::env::var_os("PATH").unwrap())
        .find(|path| path.join(name).is_file());
    found
        .unwrap_or_else(|| panic!("these tests need `{name}` on the PATH"))
        .join(name)
}

pub struct Site {
    pub temp: TempDir,
    pub ledger: Ledger,
    /// The second name, read as a pattern, would match the first.
    pub disks: [PathBuf; 2],
}

impl Site {
    pub fn new(master_port: u16) -> Self {
        let temp = TempDir::new().unwrap();
        let root = temp.path().join(AWKWARD);
        let disks = [root.join("disk0"), root.join("disk*")];
        let deploy = json!([{"host": "here"}]);
        let specs = [
            ("Cluster", json!({"dataRoot": root})),
            (
                "Zone",
                json!({"nodesets": [{"name": "a", "hosts": [{"host": "here", "ip": "127.0.0.1", "local": true}]}]}),
            ),
            (
                "Master",
                json!({"deploy": deploy, "config": {"listen": master_port}}),
            ),
            ("MetaNode", json!({"deploy": deploy})),
            (
                "DataNode",
                json!({"deploy": deploy, "disks": [{"path": disks[0]}, {"path": disks[1]}]}),
            ),
        ];
        let files = specs.map(|(kind, spec)| {
            let text = format!(
                "apiVersion: cubefs.adm/v1\nkind: {kind}\nmetadata: {{name: demo}}\nspec: {spec}\n"
            );
            (format!("{kind}.yaml").into(), text)
        });
        let mut ledger = Ledger::new("ours".into());
        let admission = admission::admit(&mut ledger, files.into(), Timestamp(1));
        assert!(matches!(admission, Admission::Accepted), "{admission:?}");
        Self {
            temp,
            ledger,
            disks,
        }
    }

    pub fn intend(&mut self, action: Action, role: Role) -> Order {
        let instance = self
            .ledger
            .instances()
            .find(|instance| instance.role() == role)
            .unwrap()
            .clone();
        let step = Step {
            action,
            role,
            host: instance.host.name.clone(),
            name: instance.name.clone(),
            key: instance.key,
            cause: "a test".into(),
            diff: Vec::new(),
            blocked: None,
            moves: None,
            batch: None,
            volumes_at_risk: Default::default(),
            unwritable_volumes: Default::default(),
            preparation: Vec::new(),
            charge: Default::default(),
            purpose: Some(Purpose::Rollout),
            work: Some((
                instance,
                Work::WriteFiles {
                    clearance: Clearance::default(),
                    undoes_edit: false,
                },
            )),
        };
        order::intend(&mut self.ledger, &step, &Observed::default(), Timestamp(2)).unwrap()
    }

    pub fn fleet(&self) -> Fleet {
        Fleet::new(self.temp.path().into())
    }

    /// `first` gives every directory its first mark.
    pub async fn write(&self, order: &Order, first: bool) -> Result<(), Error> {
        let paths = order
            .instance
            .places
            .iter()
            .map(|place| &place.path)
            .chain([&order.instance.home]);
        let clearance = Clearance {
            initialise: paths.filter(|_| first).cloned().collect(),
            ..Clearance::default()
        };
        self.fleet()
            .write_files(order, &order.files(&clearance), true)
            .await
    }

    /// Gives the order and the instance's home.
    pub async fn install(&mut self, role: Role) -> (Order, PathBuf) {
        let order = self.intend(Action::Create, role);
        self.write(&order, true).await.unwrap();
        let home = order.instance.home.as_str().into();
        (order, home)
    }
}
