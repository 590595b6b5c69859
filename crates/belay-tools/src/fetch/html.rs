//! HTML as text with a little Markdown, in one pass and with no tree, so that no nesting slows it.

use html5gum::{DefaultEmitter, StartTag, Token, Tokenizer};
use reqwest::Url;

/// Elements whose content is not for reading.
const SKIPPED: [&str; 7] = ["script", "style", "noscript", "template", "svg", "iframe", "select"];
const PARAGRAPHS: [&str; 9] =
    ["p", "title", "ul", "ol", "dl", "table", "blockquote", "hr", "figure"];
const LINES: [&str; 15] = [
    "br", "div", "li", "tr", "dt", "dd", "section", "article", "header", "footer", "nav", "main",
    "aside", "summary", "caption",
];
/// Past this, links are left out: a short one can resolve to a long one, again and again.
const MAX_WITH_LINKS: usize = 8 << 20;

pub(super) fn to_text(html: &str, url: &Url) -> String {
    let mut emitter = DefaultEmitter::default();
    emitter.naively_switch_states(true);
    let mut writer = Writer::default();
    let mut skipping = None;
    for Ok(token) in Tokenizer::new_with_emitter(html, emitter) {
        match token {
            Token::EndTag(tag) if skipping.as_ref() == Some(&tag.name) => skipping = None,
            _ if skipping.is_some() => {}
            Token::StartTag(tag) if SKIPPED.contains(&name(&tag.name)) => {
                skipping = (!tag.self_closing).then_some(tag.name);
            }
            Token::StartTag(tag) => writer.open(&tag, url),
            Token::EndTag(tag) => writer.close(name(&tag.name)),
            Token::String(text) => writer.words(&String::from_utf8_lossy(&text)),
            _ => {}
        }
    }
    writer.text
}

fn name(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap_or_default()
}

fn attribute<'a>(tag: &'a StartTag<()>, key: &str) -> Option<&'a str> {
    tag.attributes.get(key.as_bytes()).map(|value| name(value)).filter(|value| !value.is_empty())
}

fn heading_level(name: &str) -> Option<usize> {
    name.strip_prefix('h')?.parse().ok().filter(|level| (1..=6).contains(level))
}

/// Gaps and marks are held back until there is text to follow them, so empty elements leave none.
#[derive(Default)]
struct Writer {
    text: String,
    line_ends: usize,
    space: bool,
    /// What starts the next line.
    mark: String,
    /// Where the link that is open leads, and whether it has text yet.
    link: Option<(Url, bool)>,
    verbatim: bool,
}

impl Writer {
    fn open(&mut self, tag: &StartTag<()>, base: &Url) {
        let name = name(&tag.name);
        self.part(name);
        match name {
            "br" if self.verbatim => self.text.push('\n'),
            _ if self.verbatim => {}
            "pre" => {
                self.write("```\n");
                self.verbatim = true;
            }
            "li" => self.mark = "- ".into(),
            "td" | "th" => self.words(" | "),
            "code" => self.write("`"),
            "img" => self.words(attribute(tag, "alt").unwrap_or_default()),
            "a" if self.text.len() < MAX_WITH_LINKS => {
                self.close("a");
                let target = attribute(tag, "href").filter(|href| !href.starts_with('#'));
                let target = target.and_then(|href| base.join(href).ok());
                self.link = target.filter(|url| url.has_host()).map(|url| (url, false));
            }
            _ => {
                if let Some(level) = heading_level(name) {
                    self.mark = "#".repeat(level) + " ";
                }
            }
        }
    }

    fn close(&mut self, name: &str) {
        match name {
            "pre" if self.verbatim => {
                self.text += if self.text.ends_with('\n') { "```" } else { "\n```" };
                self.verbatim = false;
            }
            "code" if !self.verbatim => self.text.push('`'),
            "a" => {
                if let Some((url, true)) = self.link.take() {
                    self.text += &format!("]({url})");
                }
            }
            "li" => self.mark.clear(),
            _ if heading_level(name).is_some() => self.mark.clear(),
            _ => {}
        }
        self.part(name);
    }

    /// Parts what is inside the element from what is outside.
    fn part(&mut self, name: &str) {
        let is_paragraph =
            PARAGRAPHS.contains(&name) || name == "pre" || heading_level(name).is_some();
        if !self.verbatim {
            self.line_ends =
                self.line_ends.max(if is_paragraph { 2 } else { LINES.contains(&name).into() });
        }
    }

    fn words(&mut self, text: &str) {
        if self.verbatim {
            return self.text.push_str(text);
        }
        for (number, word) in text.split(char::is_whitespace).enumerate() {
            self.space |= number > 0;
            if !word.is_empty() {
                self.write(word);
            }
        }
    }

    fn write(&mut self, word: &str) {
        let gap =
            if self.line_ends > 0 { &"\n\n"[..self.line_ends] } else { &" "[..self.space.into()] };
        if !self.text.is_empty() {
            self.text += gap;
        }
        (self.line_ends, self.space) = (0, false);
        self.text.extend(self.mark.drain(..));
        if let Some((_, has_text @ false)) = &mut self.link {
            *has_text = true;
            self.text.push('[');
        }
        self.text += word;
    }
}
