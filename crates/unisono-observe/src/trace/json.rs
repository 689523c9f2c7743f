//! Values as the trace-event format writes them.

use std::fmt::{Display, Formatter, Result, Write};

/// Any text as a JSON string. It holds no line break, so each event stays on one line.
pub(super) struct Quoted<T>(pub(super) T);

impl<T: Display> Display for Quoted<T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        f.write_char('"')?;
        write!(Escaper(&mut *f), "{}", self.0)?;
        f.write_char('"')
    }
}

struct Escaper<W>(W);

impl<W: Write> Write for Escaper<W> {
    fn write_str(&mut self, mut text: &str) -> Result {
        while let Some(at) = text.bytes().position(|byte| matches!(byte, b'"' | b'\\' | ..b' ')) {
            self.0.write_str(&text[..at])?;
            match text.as_bytes()[at] {
                byte @ (b'"' | b'\\') => write!(self.0, "\\{}", char::from(byte))?,
                b'\n' => self.0.write_str("\\n")?,
                control => write!(self.0, "\\u{control:04x}")?,
            }
            text = &text[at + 1..];
        }
        self.0.write_str(text)
    }
}

/// Nanoseconds, written exactly in the format's unit.
pub(super) struct Micros(pub(super) u64);

impl Display for Micros {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_survives_quoting() {
        let text: String = ('\0'..='\u{ff}').chain("→𝄞\\".chars()).collect();
        let quoted = Quoted(&text).to_string();
        assert!(!quoted.contains('\n'));
        assert_eq!(serde_json::from_str::<String>(&quoted).unwrap(), text);
    }

    #[test]
    fn times_keep_their_nanoseconds() {
        assert_eq!(Micros(86_400_000_000_007).to_string(), "86400000000.007");
    }
}
