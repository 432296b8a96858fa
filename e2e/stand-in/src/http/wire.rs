//! Reads the parts that requests and responses share.

use std::collections::BTreeMap;
use std::io::{self, BufRead, ErrorKind, Read};

pub struct Head {
    /// The request line or status line, in words.
    pub first_line: Vec<String>,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
}

impl Head {
    pub fn read(reader: &mut impl BufRead) -> io::Result<Self> {
        let mut lines = reader.lines();
        let mut next_line = || lines.next().ok_or(ErrorKind::UnexpectedEof)?;
        let first_line: Vec<_> = next_line()?.split(' ').map(str::to_owned).collect();
        if first_line.len() < 3 {
            return Err(ErrorKind::InvalidData.into());
        }
        let mut headers = BTreeMap::new();
        while let Some((name, value)) = next_line()?.split_once(':') {
            headers.insert(name.to_lowercase(), value.trim().to_owned());
        }
        Ok(Self {
            first_line,
            headers,
        })
    }

    pub fn says(&self, header: &str, value: &str) -> bool {
        let given = self.headers.get(header);
        given.is_some_and(|given| given.eq_ignore_ascii_case(value))
    }

    pub fn read_body(&self, reader: &mut impl BufRead) -> io::Result<Vec<u8>> {
        let length = self.headers.get("content-length").map_or("0", |n| n);
        let length: u64 = length.parse().map_err(|_| ErrorKind::InvalidData)?;
        let mut body = Vec::new();
        if (reader.take(length).read_to_end(&mut body)? as u64) < length {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        Ok(body)
    }
}
