//! The OpenAPI document, made from the table of routes.

use serde_json::{Map, Value as Json, json};

use super::route::{JSON, Needs, Route};
use super::{ACT_AS, Endpoint};

fn content(schema: &str) -> Json {
    content_as(JSON, schema)
}

fn content_as(media_type: &str, schema: &str) -> Json {
    json!({ media_type: { "schema": { "$ref": format!("#/components/schemas/{schema}") } } })
}

fn operation(route: Route) -> Json {
    let spec = route.spec();
    let needs = match spec.needs {
        Needs::Nothing => "no token".into(),
        Needs::AttemptToken => "the token of the attempt, on every socket".into(),
        Needs::LoopbackOrRead => "no token on loopback, and otherwise the service `read`".into(),
        Needs::Identity => "a known caller".into(),
        Needs::Service(service) => format!("the service `{service}`"),
        Needs::RequestsOwn => {
            "the service `approve` to approve, override or purge, and otherwise `submit`".into()
        }
    };
    let mut operation = json!({
        "operationId": spec.path_with("by").trim_start_matches("/v1").trim_start_matches('/').replace(['/', '.'], "-"),
        "summary": spec.summary,
        "description": format!("On `{}`. Needs {needs}.", Endpoint::of(route).socket_name()),
        "tags": [if route.is_admin() { "admin" } else { "user" }],
        "responses": {
            "200": { "description": "Done", "content": content_as(route.media_type(), spec.gives) },
            "default": { "description": "Refused, or failed", "content": content(if matches!(route, Route::FleetLock(_)) { "LockError" } else { "Error" }) },
        },
    });
    if route.is_polled() {
        operation["responses"]["304"] =
            json!({ "description": "`If-None-Match` has the `ETag` of the reply" });
    }
    if let Some(takes) = spec.takes {
        operation["requestBody"] = json!({ "content": content(takes) });
    }
    if spec.needs != Needs::Nothing {
        let about = "The user for whom a proxy user acts";
        operation["parameters"] = json!([{ "name": ACT_AS, "in": "header", "description": about, "schema": { "type": "string" } }]);
        // A Unix socket needs no token.
        operation["security"] = if route.is_admin() {
            json!([])
        } else {
            json!([{ "token": [] }, {}])
        };
    }
    if let Some(([_, name, _], parameters)) = spec
        .around_parameter()
        .zip(operation["parameters"].as_array_mut())
    {
        parameters.push(
            json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string" } }),
        );
    }
    operation
}

pub fn document() -> Json {
    let path = |route: Route| {
        (
            route.spec().path.to_owned(),
            json!({ route.spec().method.as_str().to_lowercase(): operation(route) }),
        )
    };
    json!({
        "openapi": "3.1.0",
        "info": { "title": "adm", "version": env!("CARGO_PKG_VERSION"), "description": "Times are milliseconds since 1970. Replies may gain keys." },
        "paths": Route::all().map(path).collect::<Map<_, _>>(),
        "components": {
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
            "schemas": serde_json::from_str::<Json>(include_str!("schemas.json")).ok(),
        },
    })
}
