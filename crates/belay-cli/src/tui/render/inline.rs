//! Markdown's emphasis, code and links, in prose and in tables.

use anstyle::Style;
use pulldown_cmark::{Event, HeadingLevel, Tag, TagEnd};

use super::Line;
use super::style::{ACCENT, DIM};

#[derive(Default)]
pub struct Inline {
    styles: Vec<Style>,
    link: Option<String>,
}

impl Inline {
    pub fn add(&mut self, line: &mut Line, event: Event) {
        let style = self.styles.last().copied().unwrap_or_default();
        let accented = style.fg_color(ACCENT.get_fg_color());
        match event {
            Event::Start(tag) => self.styles.push(match tag {
                Tag::Heading { level: HeadingLevel::H1, .. } => style.bold().underline(),
                Tag::Heading { .. } | Tag::Strong | Tag::TableHead => style.bold(),
                Tag::Emphasis => style.italic(),
                Tag::Strikethrough => style.strikethrough(),
                Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                    self.link = Some(dest_url.into_string());
                    accented.underline()
                }
                _ => style,
            }),
            Event::End(tag) => {
                self.styles.pop();
                if let Some(url) =
                    self.link.take_if(|_| matches!(tag, TagEnd::Link | TagEnd::Image))
                {
                    line.push(&format!(" ({url})"), DIM);
                }
            }
            Event::Code(code) => line.push(&code, accented),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                self.link.take_if(|url| **url == *text);
                line.push(&text, style);
            }
            _ => {}
        }
    }
}
