//! What the OpenAPI document says beyond the handlers' own attributes.

use utoipa::openapi::path::{ParameterBuilder, ParameterIn};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{
    Content, OpenApi, PathItem, Ref, RefOr, Response, ResponseBuilder, SecurityRequirement,
};
use utoipa::{PartialSchema, ToSchema};

use super::json;
use super::rule::{Needs, Rule};
use crate::api::bodies::Trouble;
use crate::api::{ACT_AS, Endpoint};

const TOKEN: &str = "token";

#[derive(utoipa::OpenApi)]
#[openapi(
    info(
        title = "adm",
        description = "Times are milliseconds since 1970. Replies may gain keys, and their enums values."
    ),
    components(schemas(Trouble))
)]
struct Outline;

/// The document, without any route.
pub fn outline() -> OpenApi {
    let mut document = <Outline as utoipa::OpenApi>::openapi();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    let components = document.components.get_or_insert_default();
    components.add_security_scheme(TOKEN, bearer);
    document
}

pub fn add_rule(path: &str, item: &mut PathItem, rule: Rule) {
    let endpoint = rule.endpoint.unwrap_or(Endpoint::User);
    for operation in item.get.iter_mut().chain(&mut item.post) {
        operation.operation_id = Some(operation_id(path));
        operation.tags = Some(vec![format!("{endpoint:?}").to_lowercase()]);
        let (socket, needs) = (endpoint.socket_name(), needs_text(rule.needs));
        operation.description = Some(format!("On `{socket}`. Needs {needs}."));

        if let Some(RefOr::T(body)) = &mut operation.request_body {
            // No body is an empty object.
            body.required = None;
        }
        let responses = &mut operation.responses.responses;
        responses.entry("default".into()).or_insert_with(|| {
            let trouble = Content::new(Some(Ref::from_schema_name(Trouble::name())));
            ResponseBuilder::new()
                .content(json::MEDIA_TYPE, trouble)
                .into()
        });
        for (status, description) in [("200", "Done"), ("default", "Refused, or failed")] {
            if let Some(RefOr::T(response)) = responses.get_mut(status) {
                response.description = description.into();
            }
        }
        if rule.is_polled {
            let unchanged = Response::new("`If-None-Match` has the `ETag` of the reply");
            responses.insert("304".into(), unchanged.into());
        }
        if rule.needs == Needs::Nothing {
            continue;
        }
        let act_as = ParameterBuilder::new()
            .name(ACT_AS)
            .parameter_in(ParameterIn::Header)
            .description(Some("The user for whom a proxy user acts"))
            .schema(Some(String::schema()))
            .build();
        let parameters = operation.parameters.get_or_insert_default();
        parameters.push(act_as.into());
        if endpoint == Endpoint::User {
            // A Unix socket needs no token.
            let token = SecurityRequirement::new(TOKEN, [""; 0]);
            operation.security = Some(vec![token, SecurityRequirement::default()]);
        }
    }
}

/// As in `maintenance-by-token` for `/v1/maintenance/{id}/token`.
fn operation_id(path: &str) -> String {
    let parts = path.trim_start_matches("/v1").split(['/', '.']).skip(1);
    let words = parts.map(|part| if part.starts_with('{') { "by" } else { part });
    words.collect::<Vec<_>>().join("-")
}

fn needs_text(needs: Needs) -> String {
    match needs {
        Needs::Nothing => "no token".into(),
        Needs::Identity => "a known caller".into(),
        Needs::AttemptToken => "the token of the attempt, on every socket".into(),
        Needs::LoopbackOrRead => {
            "no token on a loopback port of `--listen`, and otherwise the service `read`".into()
        }
        Needs::Service(service) => format!("the service `{service}`"),
        Needs::LeaseInPath => "the service `lease`".into(),
    }
}

/// utoipa would keep one of them, and describe the other type wrongly.
#[test]
fn no_two_types_share_the_name_of_a_schema() {
    let outline = outline().components.unwrap().schemas;
    let of_routes = super::routes::all().flat_map(|route| route.handler.0);
    let mut schemas = std::collections::BTreeMap::new();
    for (name, schema) in of_routes.chain(outline) {
        let first = schemas.entry(name.clone()).or_insert(schema.clone());
        assert!(*first == schema, "{name}");
    }
}
