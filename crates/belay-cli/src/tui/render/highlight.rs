//! Colours code line by line: comments, strings, numbers and keywords.
//!
//! A table stands in for real grammars, whose loading alone would take several frames.

use anstyle::Style;

use super::Line;
use super::style::{ACCENT, BAD, DIM, GOOD, PLAIN, SPECIAL, WARN};

struct Language {
    /// As fences and file extensions spell it.
    names: &'static str,
    comment: &'static str,
    /// What may span lines: how it opens, and how it closes.
    regions: &'static [Region],
    quotes: &'static str,
    keywords: &'static str,
}

type Region = (&'static str, &'static str, Style);

const C_COMMENT: Region = ("/*", "*/", DIM);

const LANGUAGES: &[Language] = &[
    Language {
        names: "rust rs",
        comment: "//",
        regions: &[C_COMMENT, ("r#\"", "\"#", GOOD), ("'\"", "'", GOOD)],
        quotes: "\"",
        keywords: "as async await break const continue crate dyn else enum extern false fn for if \
                   impl in let loop match mod move mut pub ref return self static struct super \
                   trait true type unsafe use where while",
    },
    Language {
        names: "python py",
        comment: "#",
        regions: &[("\"\"\"", "\"\"\"", GOOD), ("'''", "'''", GOOD)],
        quotes: "\"'",
        keywords: "False None True and as assert async await break case class continue def del \
                   elif else except finally for from global if import in is lambda match nonlocal \
                   not or pass raise return try while with yield",
    },
    Language {
        names: "javascript js jsx mjs typescript ts tsx json jsonc",
        comment: "//",
        regions: &[C_COMMENT, ("`", "`", GOOD)],
        quotes: "\"'",
        keywords: "as async await break case catch class const continue default delete do else \
                   enum export extends false finally for from function if implements import in \
                   instanceof interface let new null of return static switch this throw true try \
                   type typeof undefined var void while yield",
    },
    Language {
        names: "go golang",
        comment: "//",
        regions: &[C_COMMENT, ("`", "`", GOOD)],
        quotes: "\"'",
        keywords: "break case chan const continue default defer else false for func go if import \
                   interface map nil package range return select struct switch true type var",
    },
    Language {
        names: "c h cc cpp c++ hpp cs csharp java kt kotlin scala swift dart php zig proto",
        comment: "//",
        regions: &[C_COMMENT],
        quotes: "\"'",
        keywords: "auto bool break case catch char class const continue default define do double \
                   else enum extends extern false final float fn for fun func function if import \
                   include int interface let long namespace new null nullptr override package \
                   private protected public return sizeof static struct switch template this \
                   throw true try typedef unsigned using val var virtual void while",
    },
    Language {
        names: "sh bash zsh shell console fish dockerfile make makefile",
        comment: "#",
        regions: &[],
        quotes: "\"'",
        keywords: "case do done elif else esac export fi for function if in local then until while",
    },
    Language {
        names: "ruby rb elixir ex",
        comment: "#",
        regions: &[],
        quotes: "\"'",
        keywords: "begin case class def defmodule do else elsif end false if module nil require \
                   rescue return self true unless when while yield",
    },
    Language {
        names: "sql",
        comment: "--",
        regions: &[C_COMMENT],
        quotes: "'",
        keywords: "AND AS BY CREATE DELETE DROP FROM GROUP INSERT INTO JOIN LEFT LIMIT NOT NULL ON \
                   OR ORDER SELECT SET TABLE UPDATE VALUES WHERE WITH",
    },
    Language {
        names: "toml yaml yml ini conf",
        comment: "#",
        regions: &[],
        quotes: "\"'",
        keywords: "false null true",
    },
    Language {
        names: "html xml svg css scss vue",
        comment: "",
        regions: &[C_COMMENT, ("<!--", "-->", DIM)],
        quotes: "\"",
        keywords: "",
    },
];

#[derive(Clone, Default)]
pub struct Highlighter {
    language: Option<&'static Language>,
    is_diff: bool,
    /// What ends the region that the last line left open.
    open: Option<(&'static str, Style)>,
}

impl Highlighter {
    /// `name` is a language's, or a file's.
    pub fn new(name: &str) -> Self {
        let name = name.rsplit(['.', '/']).next().unwrap_or_default().to_lowercase();
        let language = LANGUAGES.iter().find(|it| it.names.split(' ').any(|known| known == name));
        Self { language, is_diff: matches!(&*name, "diff" | "patch"), open: None }
    }

    /// `line`, and then the next line of the code.
    pub fn add(&mut self, mut line: Line, code: &str) -> Line {
        let Some(language) = self.language else {
            let style = match code.chars().next().filter(|_| self.is_diff) {
                Some('+') => GOOD,
                Some('-') => BAD,
                Some('@') => ACCENT,
                _ => PLAIN,
            };
            return line.and(code, style);
        };
        let mut at = 0;
        while at < code.len() {
            let (length, style) = self.token(language, &code[..at], &code[at..]);
            line.push(&code[at..at + length], style);
            at += length;
        }
        line
    }

    fn token(&mut self, language: &Language, before: &str, rest: &str) -> (usize, Style) {
        if let Some((close, style)) = self.open {
            let end = rest.find(close).inspect(|_| self.open = None);
            return (end.map_or(rest.len(), |at| at + close.len()), style);
        }
        if let Some(&(open, close, style)) =
            language.regions.iter().find(|it| rest.starts_with(it.0))
        {
            self.open = Some((close, style));
            return (open.len(), style);
        }
        let follows_space = before.chars().next_back().is_none_or(char::is_whitespace);
        if !language.comment.is_empty() && rest.starts_with(language.comment) && follows_space {
            return (rest.len(), DIM);
        }
        let first = rest.chars().next().unwrap_or_default();
        if language.quotes.contains(first) {
            return (string_length(rest, first), GOOD);
        }
        let length = rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len());
        let (word, after) = rest.split_at(length);
        let style = match word {
            "" => return (first.len_utf8(), PLAIN),
            _ if first.is_ascii_digit() => WARN,
            _ if language.keywords.split(' ').any(|keyword| keyword == word) => SPECIAL,
            _ if after.starts_with('(') || after.starts_with("!(") => ACCENT,
            _ => PLAIN,
        };
        (length, style)
    }
}

fn string_length(rest: &str, quote: char) -> usize {
    let mut escaped = false;
    let end = rest.char_indices().skip(1).find(|&(_, c)| {
        let ends = c == quote && !escaped;
        escaped = c == '\\' && !escaped;
        ends
    });
    end.map_or(rest.len(), |(at, _)| at + 1)
}
