//! Compares adm with a file of Hadoop's answers: `make vectors FILE=…`.

use std::error::Error;

use adm_controllers::access::Acl;
use serde_json::{Value as Json, from_value, json};

type Outcome = Result<[Json; 2], Box<dyn Error>>;

/// Gives adm's answer to one case of a section, and the expected one.
type Check = fn(&Json, &Json) -> Outcome;

const SECTIONS: [(&str, Check); 2] = [("acl_parse", acl_parse), ("acl_evaluate", acl_evaluate)];

fn acl(text: &Json) -> Result<Acl, Box<dyn Error>> {
    Ok(Acl::parse(text.as_str().ok_or("a case has no `acl`")?))
}

fn acl_parse(_: &Json, case: &Json) -> Outcome {
    Ok([json!(acl(&case["acl"])?), case["expected"].clone()])
}

fn acl_evaluate(section: &Json, case: &Json) -> Outcome {
    let (acl, mut allowed) = (acl(&case["acl"])?, Vec::new());
    for (user, groups) in section["user_groups"].as_object().ok_or("there is no `user_groups`")? {
        allowed.extend(acl.allows(&user.as_str().into(), &from_value(groups.clone())?).then_some(user));
    }
    let mut expected: Vec<String> = from_value(case["expected_allowed"].clone())?;
    expected.sort();
    Ok([json!(allowed), json!(expected)])
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args().nth(1).filter(|path| !path.is_empty()).ok_or("name the file: make vectors FILE=…")?;
    let file: Json = serde_json::from_slice(&std::fs::read(path)?)?;
    let mut wrong = 0;
    for (name, check) in SECTIONS {
        let cases = file[name]["cases"].as_array().filter(|cases| !cases.is_empty());
        let (cases, earlier) = (cases.ok_or(format!("`{name}` has no cases"))?, wrong);
        for case in cases {
            let [found, expected] = check(&file[name], case)?;
            if found != expected {
                println!("{name}: {case}\n  adm gives {found}");
                wrong += 1;
            }
        }
        println!("{name}: {} of {} agree", cases.len() + earlier - wrong, cases.len());
    }
    if wrong == 0 { Ok(()) } else { Err(format!("{wrong} cases differ").into()) }
}
