//! Dependencies between the top-level modules of a crate run one way.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use petgraph::algo::tarjan_scc;
use petgraph::graphmap::DiGraphMap;
use regex::Regex;
use walkdir::WalkDir;

/// Each may use only those before it.
const LAYERS: [&str; 11] = [
    "model",
    "spec",
    "state",
    "safety",
    "kinds",
    "impact",
    "workflows",
    "plan",
    "report",
    "tools",
    "cycle",
];

/// The source of each top-level module.
fn modules(source: &str) -> BTreeMap<String, String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join(source);
    let mut modules: BTreeMap<String, String> = BTreeMap::new();
    for entry in WalkDir::new(&root) {
        let path = entry.unwrap().into_path();
        let inside = path.strip_prefix(&root).unwrap().to_str().unwrap();
        let Some(file) = inside.strip_suffix(".rs") else {
            continue;
        };
        if !["lib", "main"].contains(&file) {
            let module = file.split('/').next().unwrap();
            *modules.entry(module.into()).or_default() += &fs::read_to_string(&path).unwrap();
        }
    }
    modules
}

fn captured<'a>(pattern: &str, source: &'a str) -> BTreeSet<&'a str> {
    Regex::new(pattern)
        .unwrap()
        .captures_iter(source)
        .map(|found| found.get(1).unwrap().as_str())
        .collect()
}

/// What `source` names as `crate::a` or `crate::{a, b}`.
fn used_modules(source: &str) -> BTreeSet<&str> {
    let lists = captured(r"\bcrate::\{([^}]*)\}", source);
    let listed = lists
        .into_iter()
        .flat_map(|list| list.split(',').map(str::trim));
    listed.chain(captured(r"\bcrate::(\w+)", source)).collect()
}

#[test]
fn no_layer_of_the_controllers_uses_a_later_one() {
    let modules = modules("controllers/src");
    assert_eq!(
        BTreeSet::from_iter(modules.keys().map(String::as_str)),
        LAYERS.into()
    );
    for (index, layer) in LAYERS.into_iter().enumerate() {
        let used = used_modules(&modules[layer]);
        let later: Vec<_> = LAYERS[index + 1..]
            .iter()
            .filter(|later| used.contains(**later))
            .collect();
        assert!(later.is_empty(), "{layer} uses {later:?}");
        assert!(
            index == 0 || used.contains("model"),
            "the imports of {layer} were not found"
        );
    }
}

/// A method that a later layer adds to a type can be called from an earlier one with no import.
#[test]
fn a_type_has_its_methods_in_its_own_layer() {
    for (layer, source) in modules("controllers/src") {
        let mut own = captured(r"\b(?:struct|enum) (\w+)", &source);
        // The names that `text_types!` defines.
        own.extend(
            captured(r"(?s)\ntext_types! \{(.*?)\n\}", &source)
                .iter()
                .flat_map(|body| captured(r"(\w+),", body)),
        );
        let extended = captured(r"(?m)^impl(?:<[^>]*>)? (\w+)(?:<[^>]*>)? \{", &source);
        let foreign: Vec<_> = extended.difference(&own).collect();
        assert!(foreign.is_empty(), "{layer} adds methods to {foreign:?}");
    }
}

#[test]
fn the_modules_of_no_crate_form_a_cycle() {
    for (source, known_use) in [
        ("src", ("cli", "api")),
        ("e2e/rig/src", ("lab", "host")),
        ("e2e/stand-in/src", ("server", "master")),
    ] {
        let modules = modules(source);
        let mut graph = DiGraphMap::<&str, ()>::new();
        for (module, text) in &modules {
            for used in used_modules(text) {
                graph.add_edge(module.as_str(), used, ());
            }
        }
        assert!(graph.contains_edge(known_use.0, known_use.1));
        let cycles: Vec<_> = tarjan_scc(&graph)
            .into_iter()
            .filter(|modules| modules.len() > 1)
            .collect();
        assert!(
            cycles.is_empty(),
            "in {source}, these use one another: {cycles:?}"
        );
    }
}
