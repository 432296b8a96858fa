//! The `%` tokens of ssh_config(5).

pub struct Tokens<'a>(pub &'a [(char, &'a str)]);

impl Tokens<'_> {
    /// An unknown one stays, so that it can be filled in later, or a message shows it.
    pub fn expand(&self, text: &str) -> String {
        let mut expanded = String::new();
        let mut characters = text.chars().peekable();
        while let Some(character) = characters.next() {
            let token = self
                .0
                .iter()
                .chain(&[('%', "%")])
                .find(|(name, _)| characters.peek() == Some(name));
            match token {
                Some((_, value)) if character == '%' => {
                    expanded.push_str(value);
                    characters.next();
                }
                _ => expanded.push(character),
            }
        }
        expanded
    }
}
