/// Codes that travel together, each followed by a space. The same text is a row in the store, an
/// item in Redis and part of a local pool, at eight bytes for a default code.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Block {
    text: String,
    len: usize,
}

impl Block {
    pub fn from_text(text: String) -> Self {
        let len = text.bytes().filter(|&byte| byte == b' ').count();
        Self { text, len }
    }

    pub fn as_text(&self) -> &str {
        &self.text
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn codes(&self) -> impl Iterator<Item = &str> {
        self.text.split_ascii_whitespace()
    }
}

impl<S: AsRef<str>> Extend<S> for Block {
    fn extend<I: IntoIterator<Item = S>>(&mut self, codes: I) {
        for code in codes {
            self.text.push_str(code.as_ref());
            self.text.push(' ');
            self.len += 1;
        }
    }
}

impl<S: AsRef<str>> FromIterator<S> for Block {
    fn from_iter<I: IntoIterator<Item = S>>(codes: I) -> Self {
        let mut block = Self::default();
        block.extend(codes);
        block
    }
}
