//! Compares adm with a file of Hadoop's answers: `make vectors FILE=…`.

mod acls;
mod attempts;
mod shares;

use std::error::Error;

use serde_json::Value as Json;

type Outcome = Result<[Json; 2], Box<dyn Error>>;

/// Gives adm's answer to one case of a section, and the expected one.
type Check = fn(&Json, &Json) -> Outcome;

const SECTIONS: [(&str, Check); 7] = [
    ("acl_parse", acls::parse),
    ("acl_evaluate", acls::evaluate),
    ("queue_acl", acls::inherit),
    ("fair_share", shares::divide),
    ("fair_order", shares::order),
    ("user_limit_classic", shares::limit_user),
    ("allocate_response_id", attempts::converse),
];

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args()
        .nth(1)
        .filter(|path| !path.is_empty())
        .ok_or("name the file: make vectors FILE=…")?;
    let file: Json = serde_json::from_slice(&std::fs::read(path)?)?;
    let mut wrong = 0;
    for (name, check) in SECTIONS {
        let cases = file[name]["cases"]
            .as_array()
            .filter(|cases| !cases.is_empty());
        let (cases, earlier) = (cases.ok_or(format!("`{name}` has no cases"))?, wrong);
        for case in cases {
            let [found, expected] = check(&file[name], case)?;
            if found != expected {
                println!("{name}: {case}\n  adm gives {found}");
                wrong += 1;
            }
        }
        println!(
            "{name}: {} of {} agree",
            cases.len() + earlier - wrong,
            cases.len()
        );
    }
    if wrong == 0 {
        Ok(())
    } else {
        Err(format!("{wrong} cases differ").into())
    }
}
