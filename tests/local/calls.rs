//! adm asks CubeFS for no change that the plan has not named.

use adm::cubefs::{Client, CubeFs};
use adm_controllers::model::action::Action;
use adm_controllers::model::call::Call;
use adm_controllers::model::instance::Instance;
use adm_controllers::model::role::Role;
use axum::http::StatusCode;

use crate::fixture::Site;
use crate::masters::Master;

#[tokio::test]
async fn a_refused_call_is_followed_by_no_other() {
    let master = Master::start().await;
    let mut site = Site::new(master.port);
    let [via, node] =
        [Role::Master, Role::DataNode].map(|role| site.intend(Action::Create, role).instance);
    let route = "/dataReplica/add?id=7&addr=127.0.0.1%3A17310";
    master.answer(
        route,
        (
            StatusCode::OK,
            r#"{"code":1,"msg":"set RestoreReplicaMetaForbidden failed"}"#.into(),
        ),
    );
    let outcome = Client(site.fleet().into())
        .call(
            &via,
            &Call::AddReplica {
                node: node.key,
                partition: 7,
            },
        )
        .await;
    assert_eq!(master.requests(), [route]);
    assert!(
        outcome
            .unwrap_err()
            .to_string()
            .contains("RestoreReplicaMetaForbidden")
    );
}

#[tokio::test]
async fn an_lcnode_is_probed_on_a_route_that_does_nothing() {
    let server = Master::start().await;
    server.answer("/", (StatusCode::NOT_FOUND, "404 page not found\n".into()));
    let mut site = Site::new(17010);
    let mut lcnode = Instance::clone(&site.intend(Action::Create, Role::Master).instance);
    (lcnode.key.role, lcnode.key.listen) = (Role::LcNode, server.port - 1);
    Client(site.fleet().into()).loaded(&lcnode).await.unwrap();
    assert_eq!(server.requests(), ["/"]);
}
