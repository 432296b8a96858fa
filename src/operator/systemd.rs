//! What systemd is told. Without `NOTIFY_SOCKET` none of it does anything.

use std::time::Duration;

use sd_notify::NotifyState;

use super::OperatorState;

/// Says that the API answers, and then that the control loop does, for as long as that is so. Never returns.
pub async fn report(shared: &OperatorState) {
    let tell = |state| drop(sd_notify::notify(false, &[state]));
    tell(NotifyState::Ready);
    let stopping = async {
        shared.stop.cancelled().await;
        tell(NotifyState::Stopping);
    };
    let watchdog = async {
        let mut microseconds = 0;
        while sd_notify::watchdog_enabled(false, &mut microseconds) {
            let leading = shared.duty.borrow().clone();
            if let Some(leading) = leading {
                leading.engine.ping().await;
            }
            tell(NotifyState::Watchdog);
            tokio::time::sleep(Duration::from_micros(microseconds / 4)).await;
        }
    };
    tokio::join!(stopping, watchdog, std::future::pending::<()>());
}
