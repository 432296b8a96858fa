//! A reboot manager: it asks for one host, switches it off once it has it, and later gives it back.

use std::net::Ipv4Addr;

use adm_controllers::model::caller::Caller;
use adm_controllers::state::queues::Priority;
use adm_controllers::workflows::maintenance::Fault;

use crate::run::{Run, Verdict};

pub struct Borrower {
    host: Ipv4Addr,
    pub has_host: bool,
}

fn patcher() -> Caller {
    Caller::superuser("patcher".into())
}

impl Borrower {
    pub fn of(run: &Run, host: Ipv4Addr) -> Self {
        run.note(format!("{host} is asked for"));
        Self {
            host,
            has_host: false,
        }
    }

    /// Asks once more, unless it has the host.
    pub async fn ask(&mut self, run: &mut Run) {
        if self.has_host {
            return;
        }
        let host = self.host;
        let operator = run.operator().await;
        let passage = operator
            .at_desk(move |desk| desk.enter(&host.to_string(), None, Priority::Normal, &patcher()))
            .await;
        self.has_host = matches!(passage, Some(Ok(passage)) if passage.done);
        if self.has_host {
            run.note(format!("{host} is granted, and switched off"));
            run.world(|world| {
                world.judge_grant(host);
                world.machine(host).is_off = true;
            });
        }
    }

    /// Also withdraws a request that has not been granted.
    pub async fn give_back(self, run: &mut Run) -> Verdict {
        let host = self.host;
        run.note(format!("{host} is given back"));
        run.world(|world| {
            if self.has_host && world.machine(host).is_off {
                world.power_on(host);
            }
        });
        let operator = run.operator().await;
        let passage = operator
            .at_desk(move |desk| desk.exit(&host.to_string(), false, &patcher()))
            .await;
        match passage {
            // An empty state with half-written manifests knows neither the host nor the loan.
            Some(Ok(_) | Err(Fault::InvalidRequest(_))) => Ok(()),
            refusal => Err(format!("{host} is not taken back: {refusal:?}")),
        }
    }
}
