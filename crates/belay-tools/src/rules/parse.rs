//! Splits a shell line into commands and words.
//!
//! It fully understands only a small part of the shell: words, quotes, comments, `;`, `|`, `&&`,
//! `||`, and redirections that write no file. Anything else makes the line not plain, and is split
//! as well as can be, for deny rules to look at.

use std::mem::take;

/// Redirections that a plain line may have.
const HARMLESS: [&str; 6] =
    [">&1", ">&2", ">/dev/null", "> /dev/null", "&>/dev/null", "</dev/null"];

pub(super) struct Line {
    /// Each has at least one word. Quotes are removed.
    pub commands: Vec<Vec<String>>,
    /// Whether the shell runs exactly these commands, and does nothing else.
    pub plain: bool,
}

/// A command that is being read.
#[derive(Default)]
struct Partial {
    words: Vec<String>,
    word: Option<String>,
    in_quotes: bool,
    /// Whether the next word is the file of a redirection.
    redirected: bool,
}

struct Parser<'a> {
    rest: &'a str,
    line: Line,
    now: Partial,
    /// The commands around a substitution or subshell, each with the character that ends that.
    outer: Vec<(Partial, char)>,
}

pub(super) fn parse(text: &str) -> Line {
    let line = Line { commands: Vec::new(), plain: true };
    let mut parser = Parser { rest: text, line, now: Partial::default(), outer: Vec::new() };
    while let Some(next) = parser.rest.chars().next() {
        parser.step(next);
    }
    parser.line.plain &= !parser.now.in_quotes;
    while !parser.outer.is_empty() {
        parser.close();
    }
    parser.end_command();
    parser.line
}

impl Parser<'_> {
    fn step(&mut self, next: char) {
        if !self.now.in_quotes && self.skip_harmless() {
            return;
        }
        self.rest = &self.rest[next.len_utf8()..];
        let closes = self.outer.last().is_some_and(|(_, end)| *end == next);
        match next {
            '\\' => self.escape(),
            '"' => {
                self.now.in_quotes ^= true;
                self.push("");
            }
            '`' | ')' if closes && !self.now.in_quotes => self.close(),
            '`' => self.open('`'),
            '$' if self.eat("(") => self.open(')'),
            '$' => {
                self.line.plain = false;
                if self.now.in_quotes || !self.rest.starts_with(['\'', '"']) {
                    self.push("$");
                }
            }
            _ if self.now.in_quotes => self.push(next.encode_utf8(&mut [0; 4])),
            '\'' => {
                let quoted = self.rest.split_once('\'');
                self.line.plain &= quoted.is_some();
                let (inside, rest) = quoted.unwrap_or(("", self.rest));
                self.push(inside);
                self.rest = rest;
            }
            '#' if self.now.word.is_none() => {
                self.rest = self.rest.trim_start_matches(|next| next != '\n');
            }
            ' ' | '\t' => self.end_word(),
            '\n' | ';' | '|' => self.end_command(),
            '&' | ')' => {
                self.line.plain &= next == '&' && self.eat("&");
                self.end_command();
            }
            '(' => self.open(')'),
            '<' | '>' => {
                self.end_redirected_word();
                self.eat("&");
                (self.line.plain, self.now.redirected) = (false, true);
            }
            _ => {
                self.line.plain &= !next.is_control() && !"{}!".contains(next);
                self.push(next.encode_utf8(&mut [0; 4]));
            }
        }
    }

    fn eat(&mut self, text: &str) -> bool {
        let Some(rest) = self.rest.strip_prefix(text) else { return false };
        self.rest = rest;
        true
    }

    fn skip_harmless(&mut self) -> bool {
        let ends_word =
            |rest: &&str| rest.is_empty() || rest.starts_with([' ', '\n', ';', '|', '&']);
        let rest = HARMLESS.iter().find_map(|text| self.rest.strip_prefix(text).filter(ends_word));
        let Some(rest) = rest else { return false };
        self.rest = rest;
        self.end_redirected_word();
        true
    }

    fn escape(&mut self) {
        let mut rest = self.rest.chars();
        match rest.next() {
            Some('\n') => {}
            Some(next) if !self.now.in_quotes || "$`\"\\".contains(next) => {
                self.push(next.encode_utf8(&mut [0; 4]));
            }
            _ => return self.push("\\"),
        }
        self.rest = rest.as_str();
    }

    fn push(&mut self, text: &str) {
        self.now.word.get_or_insert_default().push_str(text);
    }

    fn open(&mut self, end: char) {
        self.line.plain = false;
        self.outer.push((take(&mut self.now), end));
    }

    fn close(&mut self) {
        self.end_command();
        self.now = self.outer.pop().unwrap_or_default().0;
    }

    /// In `2>`, the digit is no word.
    fn end_redirected_word(&mut self) {
        self.now.word.take_if(|word| word == "1" || word == "2");
        self.end_word();
    }

    fn end_word(&mut self) {
        let Some(word) = self.now.word.take() else { return };
        if !take(&mut self.now.redirected) {
            self.now.words.push(word);
        }
    }

    fn end_command(&mut self) {
        self.end_word();
        let words = take(&mut self.now).words;
        self.line.commands.extend((!words.is_empty()).then_some(words));
    }
}
