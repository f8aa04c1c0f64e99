//! Splits commands into fields such as `t:name="a value"`, and quotes text for them.

use std::fmt;
use std::iter::Peekable;
use std::str::Chars;

use shardfold_model::{Error, Result};

pub const MAX_COMMAND_BYTES: usize = 128 << 10;

/// One command, as it was written.
pub struct Line {
    pub verb: String,
    pub fields: Vec<CommandField>,
}

/// `prefix:text`, or `prefix:text=value`.
pub struct CommandField {
    pub prefix: String,
    pub text: String,
    pub value: Option<String>,
}

pub struct Lines<'a> {
    letters: Peekable<Chars<'a>>,
    /// Where the last command that was read starts, from 1.
    pub number: usize,
    breaks: usize,
    bytes: usize,
}

/// Prints in quotes if it needs them.
pub struct Quoted<'a>(pub &'a str);

impl<'a> Lines<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { letters: text.chars().peekable(), number: 0, breaks: 0, bytes: 0 }
    }

    pub fn read(&mut self) -> Result<Option<Line>> {
        while self.take(char::is_whitespace).is_some() {}
        (self.number, self.bytes) = (self.breaks + 1, 0);
        if self.letters.peek().is_none() {
            return Ok(None);
        }
        let mut line = Line { verb: self.plain(|_| false), fields: Vec::new() };
        loop {
            while self.take(|letter| letter.is_whitespace() && letter != '\n').is_some() {}
            if self.bytes > MAX_COMMAND_BYTES {
                return Err(Error::parsing(format!("a command may have {MAX_COMMAND_BYTES} bytes")));
            }
            if self.letters.peek().is_none_or(|letter| *letter == '\n') {
                return Ok(Some(line));
            }
            line.fields.push(self.field()?);
        }
    }

    fn field(&mut self) -> Result<CommandField> {
        let prefix = self.plain(|letter| letter == ':');
        self.take(|letter| letter == ':')
            .ok_or_else(|| Error::parsing(format!("[{prefix}] is not a field such as [e:NAME]")))?;
        let text = self.text()?;
        let value = self.take(|letter| letter == '=').map(|_| self.text()).transpose()?;
        match self.letters.peek().filter(|letter| !letter.is_whitespace()) {
            Some(letter) => {
                Err(Error::parsing(format!("[{prefix}:{text}] has a stray [{letter}]; put such text in double quotes")))
            }
            None => Ok(CommandField { prefix, text, value }),
        }
    }

    fn text(&mut self) -> Result<String> {
        if self.take(|letter| letter == '"').is_none() {
            return Ok(self.plain(|letter| letter == '=' || letter == '"'));
        }
        let mut text = String::new();
        loop {
            match self.take(|_| true).ok_or_else(|| Error::parsing("a double quote is never closed"))? {
                '"' if self.take(|letter| letter == '"').is_none() => return Ok(text),
                letter => text.push(letter),
            }
        }
    }

    fn plain(&mut self, ends_it: fn(char) -> bool) -> String {
        std::iter::from_fn(|| self.take(|letter| !letter.is_whitespace() && !ends_it(letter))).collect()
    }

    fn take(&mut self, is_wanted: impl Fn(char) -> bool) -> Option<char> {
        let letter = self.letters.next_if(|letter| is_wanted(*letter))?;
        self.breaks += usize::from(letter == '\n');
        self.bytes += letter.len_utf8();
        Some(letter)
    }
}

impl CommandField {
    /// For a field that is not a name and a value.
    pub fn single(self) -> Result<String> {
        match self.value {
            Some(_) => {
                Err(Error::parsing(format!("[{}:] takes one value; put text with [=] in double quotes", self.prefix)))
            }
            None => Ok(self.text),
        }
    }

    /// The name in lower case, and the value.
    pub fn pair(self) -> Result<(String, String)> {
        let value = self.value.filter(|_| !self.text.is_empty());
        Ok((
            self.text.to_lowercase(),
            value.ok_or_else(|| Error::parsing(format!("[{}:{}] must be NAME=VALUE", self.prefix, self.text)))?,
        ))
    }
}

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.0.is_empty()
            || self.0.contains(|letter: char| letter.is_whitespace() || letter == '=' || letter == '"')
        {
            true => write!(out, "\"{}\"", self.0.replace('"', "\"\"")),
            false => out.write_str(self.0),
        }
    }
}
