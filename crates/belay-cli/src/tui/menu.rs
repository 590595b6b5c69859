//! A list to choose from.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::render::style::{ACCENT, DIM, PLAIN};
use super::render::{Line, cells};

pub struct Choice<T> {
    /// The letter that picks it at once.
    pub key: Option<char>,
    pub label: String,
    pub note: String,
    pub value: T,
}

impl<T> Choice<T> {
    pub fn new(label: impl Into<String>, note: impl Into<String>, value: T) -> Self {
        Self { key: None, label: label.into(), note: note.into(), value }
    }

    pub fn on(self, key: char) -> Self {
        Self { key: Some(key), ..self }
    }
}

pub struct Menu<T> {
    choices: Vec<Choice<T>>,
    selected: usize,
}

/// What a key did to a menu.
pub enum Touched<T> {
    Picked(T),
    Moved,
    Not,
}

impl<T: Clone> Menu<T> {
    /// `None` if there is nothing to choose.
    pub fn of(choices: impl IntoIterator<Item = Choice<T>>) -> Option<Self> {
        let choices = Vec::from_iter(choices);
        (!choices.is_empty()).then_some(Self { choices, selected: 0 })
    }

    pub fn selected(&self) -> T {
        self.choices[self.selected].value.clone()
    }

    pub fn key(&mut self, key: KeyEvent) -> Touched<T> {
        let (count, plain) = (self.choices.len(), KeyModifiers::NONE);
        let by = match (key.code, key.modifiers) {
            (KeyCode::Up, _) | (KeyCode::Char('p'), KeyModifiers::CONTROL) => count - 1,
            (KeyCode::Down, _) | (KeyCode::Char('n' | 'r'), KeyModifiers::CONTROL) => 1,
            (KeyCode::Enter, held) if held == plain => return Touched::Picked(self.selected()),
            (KeyCode::Char(letter), held) if held == plain => {
                let choice = self.choices.iter().find(|choice| choice.key == Some(letter));
                return choice.map_or(Touched::Not, |choice| Touched::Picked(choice.value.clone()));
            }
            _ => return Touched::Not,
        };
        self.selected = (self.selected + by) % count;
        Touched::Moved
    }

    pub fn view(&self, max_rows: usize) -> Vec<Line> {
        let noted = self.choices.iter().filter(|choice| !choice.note.is_empty());
        let column = noted.map(|choice| cells(&choice.label)).max().unwrap_or(0);
        let row = |(at, choice): (usize, &Choice<T>)| {
            let (mark, style) =
                if at == self.selected { ("› ", ACCENT.bold()) } else { ("  ", PLAIN) };
            let key = choice.key.map(|key| format!("[{key}] ")).unwrap_or_default();
            let line = Line::new(mark, style).and(key, ACCENT).and(&choice.label, style);
            let gap = " ".repeat(column.saturating_sub(cells(&choice.label)) + 2);
            if choice.note.is_empty() { line } else { line.and(gap + &choice.note, DIM) }
        };
        let first = (self.selected + 1).saturating_sub(max_rows);
        self.choices.iter().enumerate().skip(first).take(max_rows).map(row).collect()
    }
}
