//! Confines `*` to numbers. On a list or a text it repeats, which one step can make endless.

/// The filter that passes only numbers.
pub const NUMBER: &str = "factor";
const KEYWORDS: [&str; 6] = ["and", "or", "not", "in", "if", "else"];

/// The length of the word, number, quoted text or operator that `rest` begins with.
fn token_length(rest: &str) -> usize {
    let first = rest.chars().next().unwrap_or(' ');
    let mut previous = ' ';
    let mut escaped = false;
    let ends_before = |(_, next): &(usize, char)| {
        let is_exponent = first.is_ascii_digit() && "eE".contains(previous) && "+-".contains(*next);
        let is_end = match first {
            '"' | '\'' => previous == first && !escaped,
            _ => {
                !(first.is_alphanumeric() || first == '_')
                    || !(next.is_alphanumeric() || *next == '_' || is_exponent)
            }
        };
        (escaped, previous) = (previous == '\\' && !escaped, *next);
        is_end
    };
    if rest.starts_with("**") {
        2
    } else {
        rest.char_indices()
            .skip(1)
            .find(ends_before)
            .map_or(rest.len(), |(at, _)| at)
    }
}

/// `source` with both operands of each product put through [`NUMBER`].
pub fn confine(source: &str) -> String {
    // For each open bracket, whether a product's right operand is still being read.
    let mut open = vec![false];
    let mut confined = String::new();
    let mut rest = source;
    let (mut after_operand, mut previous) = (false, "");
    while !rest.is_empty() {
        let token;
        (token, rest) = rest.split_at(token_length(rest));
        if token.trim().is_empty() {
            confined.push_str(token);
            continue;
        }
        let is_keyword = KEYWORDS.contains(&token) && !matches!(previous, "." | "is");
        let closes = matches!(token, ")" | "]" | "}");
        let is_operator = token.len() == 1 && "*/%+-~<>=!,:".contains(token);
        let is_product = token == "*" && after_operand;
        if let Some(pending) = open.last_mut()
            && after_operand
            && (is_keyword || closes || is_operator)
            && (std::mem::replace(pending, is_product) || is_product)
        {
            confined.push_str(&format!("|{NUMBER} "));
        }
        match token {
            "(" | "[" | "{" => open.push(false),
            _ if closes => drop(open.pop()),
            _ => {}
        }
        confined.push_str(token);
        after_operand =
            !(is_keyword || is_operator || matches!(token, "(" | "[" | "{" | "**" | "|" | "."));
        previous = token;
    }
    if open.last() == Some(&true) {
        format!("{confined}|{NUMBER}")
    } else {
        confined
    }
}

#[test]
fn both_operands_of_every_product_are_checked_and_nothing_else_changes() {
    for (source, expected) in [
        ("1 in [0] * 10 ** 12", "1 in [0] |N * 10 ** 12|N"),
        (
            "a*-b.in|f(c*d, *e) if 2*1e-3 else 'x*\\'y' ~ \"*\"",
            "a|N *-b.in|f(c|N *d|N , *e) |N if 2|N *1e-3 |N else 'x*\\'y' ~ \"*\"",
        ),
        (
            "(a + b)*c*[d]>'\\\\'*é",
            "(a + b)|N *c|N *[d]|N >'\\\\'|N *é|N",
        ),
    ] {
        assert_eq!(confine(source), expected.replace('N', NUMBER));
    }
}
