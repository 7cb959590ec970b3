//! A dump by mysqldump, phpMyAdmin, pg_dump or sqlite3. Only the rows of the table of links are kept.

use std::sync::Arc;

use logos::{Lexer, Logos};

use super::tokens::{Tokens, quoted, unescaped};
use super::{Format, Header, MOST_COLUMNS, Record};
use crate::read::input::Input;
use crate::read::{ReadError, ReadOptions, Source};

const MOST_TABLES: usize = 2_000;
const CUT_SHORT: &str = "the dump ends inside a statement: was it cut short?";
/// In `CREATE TABLE`, what starts with one of these is no column.
const CONSTRAINTS: [&str; 8] = [
    "primary",
    "key",
    "unique",
    "index",
    "constraint",
    "foreign",
    "fulltext",
    "check",
];

#[derive(Logos, Clone, Copy, Default, PartialEq)]
#[logos(utf8 = false, extras = bool)]
#[logos(skip br"[ \t\r\n]+", skip(br"(--|#|\\)[^\n]*", allow_greedy = true))]
enum Token {
    #[regex(br"[-+]?[0-9A-Za-z_$]+(\.[0-9]+)?")]
    Word,
    #[regex(br#"['"`]"#, quoted)]
    Quoted,
    #[token(b"/*", comment)]
    Comment,
    #[token(b"(")]
    Open,
    #[token(b")")]
    Close,
    #[token(b",")]
    Comma,
    #[token(b";")]
    End,
    #[default]
    Other,
}

fn comment(lexer: &mut Lexer<'_, Token>) {
    let rest = lexer.remainder();
    lexer.bump(memchr::memmem::find(rest, b"*/").map_or(rest.len(), |at| at + 2));
}

pub fn is_one(start: &[u8]) -> bool {
    let text = String::from_utf8_lossy(start).to_ascii_lowercase();
    let mut lines = text
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty())
        .peekable();
    let starts = |line: &str, words: &[&str]| words.iter().any(|word| line.starts_with(word));
    let openings = [
        "--", "/*", "#", "set ", "use ", "drop ", "lock ", "begin", "start ", "pragma ", "create ",
        "insert ", "replace ",
    ];
    let rows = [
        "create table ",
        "insert into ",
        "insert ignore ",
        "replace into ",
    ];
    lines.peek().is_some_and(|first| starts(first, &openings))
        && lines.any(|line| starts(line, &rows))
}

pub fn open<'a>(start: &[u8], input: Input<'a>, options: &ReadOptions) -> Box<dyn Format + 'a> {
    let mut tokens = Tokens::new(input);
    // Only MySQL has escapes.
    let start = String::from_utf8_lossy(&start[..start.len().min(1_000)]);
    let others = ["PostgreSQL database dump", "PRAGMA ", "BEGIN TRANSACTION"];
    tokens.has_escapes = !others.iter().any(|mark| start.contains(mark));
    Box::new(Dump {
        tokens,
        wanted: options.table.clone(),
        tables: Vec::new(),
        links: None,
        place: Place::Between,
    })
}

struct Dump<'a> {
    tokens: Tokens<'a>,
    wanted: Option<String>,
    /// Each table so far, with its columns if the dump has told them.
    tables: Vec<(String, Vec<String>)>,
    links: Option<(String, Arc<Header>)>,
    place: Place,
}

#[derive(Clone, Copy)]
enum Place {
    Between,
    /// Among the rows of an `INSERT` of links.
    Values,
    /// Among the lines of a `COPY`.
    Copy {
        of_links: bool,
    },
}

/// What stands between two commas in brackets: its first word or string, which is all that counts.
#[derive(Default)]
struct Item {
    text: Vec<u8>,
    is_quoted: bool,
}

impl Item {
    fn into_text(self) -> String {
        let hex = self.text.strip_prefix(b"0x").filter(|_| !self.is_quoted);
        match hex.and_then(|digits| hex::decode(digits).ok()) {
            Some(bytes) => String::from_utf8_lossy_owned(bytes),
            None if !self.is_quoted && self.text.eq_ignore_ascii_case(b"null") => String::new(),
            None => String::from_utf8_lossy_owned(self.text),
        }
    }
}

impl Format for Dump<'_> {
    fn read(&mut self, record: &mut Record) -> Result<bool, ReadError> {
        loop {
            let place = self.place;
            let cells = match place {
                Place::Between if self.enter_statement()? => continue,
                Place::Between if self.links.is_some() => return Ok(false),
                Place::Between => return Err(self.no_links()),
                Place::Values => self.next_values()?,
                Place::Copy { of_links } => self.next_copied()?.filter(|_| of_links),
            };
            if let (Some((line, cells)), Some((_, header))) = (cells, &self.links) {
                record.start(line, header);
                let (count, width) = (cells.len(), header.names.len());
                match count == width {
                    true => record.cells.extend(cells),
                    false => {
                        record.fault = Some(format!("it has {count} values for {width} columns"))
                    }
                }
                return Ok(true);
            }
        }
    }
}

/// A row's line and cells.
type Values = Option<(u64, Vec<String>)>;

impl Dump<'_> {
    fn next(&mut self) -> Result<Token, ReadError> {
        self.tokens
            .next()?
            .ok_or_else(|| self.tokens.fault(CUT_SHORT))
    }

    fn is(&self, word: &str) -> bool {
        self.tokens.text().eq_ignore_ascii_case(word.as_bytes())
    }

    /// Reads a statement up to its rows, or past its end. False at the end of the dump.
    fn enter_statement(&mut self) -> Result<bool, ReadError> {
        match self.tokens.next()? {
            None => return Ok(false),
            Some(Token::Word) => {}
            Some(_) => return Ok(true),
        }
        let (is_create, is_copy) = (self.is("create"), self.is("copy"));
        if !(is_create || is_copy || self.is("insert") || self.is("replace")) {
            return self.skip_statement().map(|()| true);
        }
        // The table's name is the last before its columns or its rows.
        let (mut table, mut columns, mut is_table) = (String::new(), None, !is_create);
        loop {
            match self.next()? {
                Token::End => return Ok(true),
                Token::Word if self.is("values") || self.is("value") || self.is("from") => break,
                Token::Word if self.is("table") => is_table = true,
                Token::Word => table = String::from_utf8_lossy(self.tokens.text()).into(),
                Token::Quoted => table = String::from_utf8_lossy_owned(self.tokens.unquoted()),
                Token::Open if columns.is_none() => {
                    columns = Some(self.columns(is_create)?);
                    if is_create {
                        break;
                    }
                }
                _ => {}
            }
        }
        if is_create {
            if is_table && self.tables.len() < MOST_TABLES {
                self.tables.push((table, columns.unwrap_or_default()));
            }
            return self.skip_statement().map(|()| true);
        }
        let of_links = self.holds_links(table, columns)?;
        if of_links && !is_copy {
            self.place = Place::Values;
            return Ok(true);
        }
        self.skip_statement()?;
        if is_copy {
            self.place = Place::Copy { of_links };
        }
        Ok(true)
    }

    fn columns(&mut self, has_constraints: bool) -> Result<Vec<String>, ReadError> {
        let mut items = self.items(|_, _| false)?;
        let is_constraint = |item: &Item| {
            let is_it = |word: &&str| item.text.eq_ignore_ascii_case(word.as_bytes());
            has_constraints && !item.is_quoted && CONSTRAINTS.iter().any(is_it)
        };
        items.retain(|item| !is_constraint(item));
        Ok(items.into_iter().map(Item::into_text).collect())
    }

    fn holds_links(
        &mut self,
        table: String,
        columns: Option<Vec<String>>,
    ) -> Result<bool, ReadError> {
        let created = self.tables.iter().rfind(|(name, _)| *name == table);
        let columns =
            columns.or_else(|| Some(created?.1.clone()).filter(|names| !names.is_empty()));
        if created.is_none() && self.tables.len() < MOST_TABLES {
            self.tables.push((table.clone(), Vec::new()));
        }
        if let Some((name, header)) = &self.links
            && *name == table
            && columns
                .as_ref()
                .is_none_or(|columns| *columns == header.names)
        {
            return Ok(true);
        }
        let columns = columns.or_else(|| Source::columns_of_table(&table));
        let is_it = match &self.wanted {
            Some(wanted) => wanted.eq_ignore_ascii_case(&table),
            None => columns.as_deref().is_some_and(Source::is_table_of_links),
        };
        match (&self.links, columns) {
            _ if !is_it => return Ok(false),
            (Some((other, _)), _) if *other != table => {
                return Err(ReadError::Tables(format!(
                    "both `{other}` and `{table}` hold links"
                )));
            }
            (_, Some(columns)) => self.links = Some((table, Header::fixed(columns).into())),
            (_, None) => {
                return Err(self
                    .tokens
                    .fault("the dump does not name this table's columns"));
            }
        }
        Ok(true)
    }

    fn skip_statement(&mut self) -> Result<(), ReadError> {
        while self
            .tokens
            .next()?
            .is_some_and(|token: Token| token != Token::End)
        {}
        Ok(())
    }

    /// Reads on to the bracket that closes the one just read. `is_prefix` says whether a string
    /// takes the place of the word before it, as in `_binary 'a'`.
    fn items(&mut self, is_prefix: fn(&Item, Token) -> bool) -> Result<Vec<Item>, ReadError> {
        let (mut items, mut item, mut depth, mut bytes) = (Vec::new(), None::<Item>, 0, 0);
        loop {
            let token = self.next()?;
            bytes += self.tokens.text().len();
            self.tokens.check_row(bytes)?;
            match token {
                Token::Open => depth += 1,
                Token::Close if depth > 0 => depth -= 1,
                Token::Comma | Token::Close if depth == 0 => {
                    items.extend(
                        (items.len() <= MOST_COLUMNS).then(|| item.take().unwrap_or_default()),
                    );
                    if token == Token::Close {
                        return Ok(items);
                    }
                }
                _ if item.as_ref().is_some_and(|item| !is_prefix(item, token)) => {}
                Token::Word => {
                    item = Some(Item {
                        text: self.tokens.text().into(),
                        is_quoted: false,
                    })
                }
                Token::Quoted => {
                    let is_hex = item.is_some_and(|item| item.text.eq_ignore_ascii_case(b"x"));
                    let text = self.tokens.unquoted();
                    let bytes = is_hex.then(|| hex::decode(&text).ok()).flatten();
                    item = Some(Item {
                        text: bytes.unwrap_or(text),
                        is_quoted: true,
                    });
                }
                _ => {}
            }
        }
    }

    fn next_values(&mut self) -> Result<Values, ReadError> {
        match self.next()? {
            Token::Open => {
                let line = self.tokens.line;
                let items = self.items(|item, next| !item.is_quoted && next == Token::Quoted)?;
                return Ok(Some((
                    line,
                    items.into_iter().map(Item::into_text).collect(),
                )));
            }
            Token::Comma | Token::Comment => return Ok(None),
            Token::End => {}
            // As in `ON DUPLICATE KEY UPDATE`.
            _ => self.skip_statement()?,
        }
        self.place = Place::Between;
        Ok(None)
    }

    fn next_copied(&mut self) -> Result<Values, ReadError> {
        let cell = |cell: &[u8]| match cell {
            b"\\N" => String::new(),
            cell => String::from_utf8_lossy_owned(unescaped(cell, 0, true)),
        };
        let cells = match self.tokens.next_line()? {
            None => return Err(self.tokens.fault(CUT_SHORT)),
            Some(b"\\.") => {
                self.place = Place::Between;
                return Ok(None);
            }
            Some(line) => line.split(|&byte| byte == b'\t').map(cell).collect(),
        };
        Ok(Some((self.tokens.line, cells)))
    }

    fn no_links(&self) -> ReadError {
        let names = Vec::from_iter(self.tables.iter().take(30).map(|(name, _)| name.as_str()));
        let lacking = match &self.wanted {
            Some(table) => format!("of `{table}`"),
            None => "of the links of YOURLS or Polr".into(),
        };
        ReadError::Tables(format!(
            "the dump has no row {lacking}. Its tables are: {}",
            names.join(", ")
        ))
    }
}
