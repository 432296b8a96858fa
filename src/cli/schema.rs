//! `adm schema`.

use std::fs;
use std::path::PathBuf;

use adm_controllers::model::diagnostic::suggest;
use adm_controllers::model::role::{Kind, Role};
use adm_controllers::model::schema::reference;
use adm_controllers::model::schema::{self, Key};
use adm_controllers::tools::json_schema;
use anyhow::{Context, Result, bail};
use clap::Args;
use serde_json::{Value as Json, json};

use super::Output;
use super::get::{What, parse_what};
use super::output::{say, table};

#[derive(Args)]
pub struct Arguments {
    /// A kind, such as DataNode, or one of its keys, such as DataNode.mediaType
    #[arg(value_name = "KIND[.KEY]")]
    subject: Option<String>,
    /// Also list the keys that adm sets by itself
    #[arg(long)]
    all: bool,
    /// Write JSON Schemas for editors to this folder
    #[arg(long, value_name = "DIR", conflicts_with_all = ["subject", "markdown"])]
    json_schemas: Option<PathBuf>,
    /// Print the reference page
    #[arg(long, conflicts_with = "subject")]
    markdown: bool,
    #[command(flatten)]
    output: Output,
}

pub fn run(
    Arguments {
        subject,
        all,
        json_schemas,
        markdown,
        output,
    }: Arguments,
) -> Result<()> {
    if let Some(folder) = json_schemas {
        let schemas = Kind::ALL.map(|kind| (kind.to_string(), json_schema::of(kind)));
        for (name, schema) in schemas
            .into_iter()
            .chain([("any".into(), json_schema::of_any())])
        {
            let written = fs::create_dir_all(&folder)
                .and_then(|()| fs::write(folder.join(name + ".json"), format!("{schema:#}\n")));
            written.with_context(|| format!("cannot write to {}", folder.display()))?;
        }
        return say(format!("Wrote the schemas to {}.", folder.display()));
    } else if markdown {
        return say(reference::markdown());
    }
    let Some(subject) = subject else {
        return list(&Role::ALL, all, output);
    };
    let (kind, name) = subject
        .split_once('.')
        .map_or((subject.as_str(), None), |(kind, name)| (kind, Some(name)));
    let kind = match parse_what(kind) {
        Ok((What::Resources(Some(kind)), None)) => kind,
        _ => bail!(
            "there is no kind `{kind}`; {}",
            suggest(
                kind,
                Kind::ALL
                    .map(|kind| kind.to_string())
                    .iter()
                    .map(String::as_str)
            )
        ),
    };
    match (kind.role(), name) {
        (Some(role), None) => list(&[role], all, output),
        (Some(role), Some(name)) => {
            let missing = || {
                format!(
                    "{kind} has no key `{name}`; {}",
                    suggest(name, schema::keys(role).map(|key| key.name))
                )
            };
            let key = schema::key(role, name).with_context(missing)?;
            output.print(&key.attributes(), || details(key))
        }
        (None, _) => {
            let mut rows = Vec::new();
            fields(&json_schema::of(kind)["properties"]["spec"], "", &mut rows);
            rows.retain(|[field, _]| name.is_none_or(|name| field.starts_with(name)));
            anyhow::ensure!(
                !rows.is_empty(),
                "{kind} has no such field; `adm schema {kind}` lists them"
            );
            let listed: Vec<_> = rows
                .iter()
                .map(|[name, description]| json!({"name": name, "description": description}))
                .collect();
            output.print(&json!({ "fields": listed }), || {
                table(["FIELD", "MEANING"], usize::MAX, rows.clone())
            })
        }
    }
}

/// Each field that has a description, by its path.
fn fields(schema: &Json, path: &str, rows: &mut Vec<[String; 2]>) {
    rows.extend(
        schema["description"]
            .as_str()
            .map(|about| [path.trim_start_matches('.').into(), about.into()]),
    );
    if schema["items"].is_object() {
        fields(&schema["items"], &format!("{path}[]"), rows);
    }
    for (name, inner) in schema["properties"].as_object().into_iter().flatten() {
        fields(inner, &format!("{path}.{name}"), rows);
    }
}

fn list(roles: &[Role], all: bool, output: Output) -> Result<()> {
    let shown = |role: &Role| {
        schema::keys(*role)
            .filter(|key| all || key.visible)
            .map(|key| (role.kind(), key))
            .collect::<Vec<_>>()
    };
    let keys: Vec<_> = roles.iter().flat_map(shown).collect();
    let attributes = |(kind, key): &(Kind, &Key)| {
        let mut attributes = key.attributes();
        attributes["kind"] = json!(kind);
        attributes
    };
    let row = |(kind, key): &(Kind, &Key)| {
        let kind_name = key.shape.type_name().into();
        let default = key.default.unwrap_or_default().into();
        [
            format!("{kind}.{}", key.name),
            kind_name,
            default,
            key.about.into(),
            key.remarks().join("; "),
        ]
    };
    let value = json!({ "keys": keys.iter().map(attributes).collect::<Vec<_>>() });
    output.print(&value, || {
        table(
            ["KEY", "TYPE", "DEFAULT", "MEANING", "REMARKS"],
            output.columns(4),
            keys.iter().map(row),
        )
    })
}

fn details(key: &Key) -> String {
    let lines = [
        ("Values", Some(key.values())),
        ("Default", key.default.map(String::from)),
        ("JSON type", json!(key.wire).as_str().map(String::from)),
        (
            "Remarks",
            Some(key.remarks().join("; ")).filter(|remarks| !remarks.is_empty()),
        ),
    ];
    let lines = lines
        .into_iter()
        .filter_map(|(title, text)| Some(format!("  {title:<11}{}\n", text?)));
    format!("{}: {}\n{}", key.name, key.about, lines.collect::<String>())
}
