//! Bounds on what an expression may build. Fuel counts steps, and one step can ask for any amount of memory.

use std::sync::LazyLock;

use minijinja::value::{Rest, ValueKind};
use minijinja::{Environment, Error, ErrorKind, UndefinedBehavior, Value};
use serde_json::Value as Json;

use super::products;

/// Items and bytes of text, taken together.
const MAX_SIZE: usize = 10_000;
/// The filters whose arguments are measured first, since they can multiply their size.
const MEASURED: &str = "capitalize chain dictsort e escape first format groupby items join last lines list lower max \
                        min pprint reject rejectattr replace reverse safe select selectattr sort split string sum \
                        title trim unique upper zip";
/// These allocate as much as a number says, and `map` would reach the others unmeasured.
const REMOVED: [&str; 4] = ["batch", "indent", "map", "slice"];

static UNBOUNDED: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment
});

pub static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = UNBOUNDED.clone();
    environment.set_fuel(Some(10_000));
    environment.add_filter(products::NUMBER, |value: Value| match value.kind() {
        ValueKind::Number | ValueKind::Bool => Ok(value),
        _ => Err(refusal("only numbers can be multiplied")),
    });
    for (name, shift) in [("KiB", 10), ("MiB", 20), ("GiB", 30), ("TiB", 40)] {
        environment.add_global(name, 1u64 << shift);
    }
    REMOVED
        .into_iter()
        .for_each(|name| environment.remove_filter(name));
    for name in MEASURED.split_whitespace() {
        environment.add_filter(name, move |arguments: Rest<Value>| {
            arguments
                .iter()
                .try_for_each(|argument| measure(argument, &mut 0))?;
            if name == "format" && arguments.first().is_some_and(has_huge_width) {
                return Err(too_large());
            }
            UNBOUNDED.empty_state().apply_filter(name, &arguments)
        });
    }
    environment
});

pub fn to_json(value: &Value) -> Result<Json, Error> {
    measure(value, &mut 0)?;
    serde_json::to_value(value).map_err(|error| refusal(&error.to_string()))
}

/// Adds the value to `size`. Also refuses what JSON would turn into a null, since a null unsets a key.
fn measure(value: &Value, size: &mut usize) -> Result<(), Error> {
    *size += 1 + value.as_str().map_or(0, str::len);
    match value.kind() {
        _ if *size > MAX_SIZE => Err(too_large()),
        ValueKind::Undefined => Err(refusal("it has no value")),
        ValueKind::Number
            if f64::try_from(value.clone()).is_ok_and(|number| !number.is_finite()) =>
        {
            Err(refusal("the number is not finite"))
        }
        ValueKind::Seq | ValueKind::Iterable => {
            value.try_iter()?.try_for_each(|item| measure(&item, size))
        }
        ValueKind::Map => value.try_iter()?.try_for_each(|key| {
            measure(&key, size)?;
            measure(&value.get_item(&key)?, size)
        }),
        _ => Ok(()),
    }
}

fn has_huge_width(pattern: &Value) -> bool {
    pattern
        .to_string()
        .split(|character: char| !character.is_ascii_digit())
        .any(|digits| digits.len() > 5)
}

fn too_large() -> Error {
    refusal(&format!(
        "a value is too large: the limit is {MAX_SIZE} items and bytes"
    ))
}

fn refusal(cause: &str) -> Error {
    Error::new(ErrorKind::InvalidOperation, cause.to_owned())
}
