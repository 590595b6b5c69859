//! Ranks notes by BM25. The index is only a cache, in memory: the files are the truth.

use std::collections::HashMap;
use std::fmt::Write;

use anyhow::Result;
use belay::Cx;
use rust_stemmers::{Algorithm, Stemmer};
use rustix::fs::Stat;
use twox_hash::XxHash3_64;
use unicode_segmentation::UnicodeSegmentation;

use super::folder::{Folder, summary};
use super::watch::Watch;
use crate::files::{Stamp, clip, stamp};

pub const NONE: &str = "No notes match.";
const MAX_HITS: usize = 10;
const MAX_QUERY_TERMS: usize = 32;
const MAX_QUOTE: usize = 200;
/// A word in a note's name counts as this many in its text.
const NAME_WEIGHT: usize = 3;
/// BM25's usual constants: how soon repeats stop counting, and how much a long note loses.
const K1: f32 = 1.2;
const B: f32 = 0.75;

/// The hash of a word's stem.
type Term = u64;

#[derive(Default)]
pub struct Index {
    notes: HashMap<String, Note>,
    watch: Option<Watch>,
}

struct Note {
    stamp: Stamp,
    modified: i64,
    /// Sorted, with repeats.
    terms: Box<[Term]>,
}

impl Note {
    fn count(&self, term: Term) -> usize {
        let first = self.terms.partition_point(|other| *other < term);
        self.terms[first..].iter().take_while(|other| **other == term).count()
    }
}

impl Index {
    pub fn refresh(&mut self, folder: &Folder, cx: &Cx) -> Result<()> {
        // Put back only at the end, so that an interrupted refresh is followed by a full one.
        let mut watch = self.watch.take();
        let stale: Vec<(String, Stat)> = match watch.as_mut().and_then(|it| it.changes(folder)) {
            Some(touched) => {
                touched.iter().for_each(|name| drop(self.notes.remove(name)));
                touched
                    .into_iter()
                    .filter_map(|name| folder.stat(&name).map(|s| (name, s)))
                    .collect()
            }
            None => {
                watch = Watch::start(folder);
                let mut files: HashMap<_, _> = folder.list()?.into_iter().collect();
                self.notes.retain(|name, note| files.get(name).map(stamp) == Some(note.stamp));
                files.retain(|name, _| !self.notes.contains_key(name));
                files.into_iter().collect()
            }
        };
        let mut stems = Stems::default();
        for (name, stat) in stale {
            cx.check()?;
            let Ok(text) = folder.text(&name) else { continue };
            let mut terms = [stems.of(&name).repeat(NAME_WEIGHT), stems.of(&text)].concat();
            terms.sort_unstable();
            let note = Note { stamp: stamp(&stat), modified: stat.st_mtime, terms: terms.into() };
            self.notes.insert(name, note);
        }
        self.watch = watch;
        Ok(())
    }

    /// The best notes, each with its best line. A query with no words lists the latest.
    pub fn search(&self, query: &str, folder: &Folder) -> String {
        let mut stems = Stems::default();
        let mut terms = stems.of(query);
        terms.truncate(MAX_QUERY_TERMS);
        terms.sort_unstable();
        terms.dedup();

        let (mut hits, weights) = self.score(&terms);
        let total = hits.len();
        let better = |a: &Hit, b: &Hit| {
            b.score.total_cmp(&a.score).then((b.modified, a.name).cmp(&(a.modified, b.name)))
        };
        if total > MAX_HITS {
            hits.select_nth_unstable_by(MAX_HITS, better);
            hits.truncate(MAX_HITS);
        }
        hits.sort_by(better);

        let mut found = String::new();
        for Hit { name, .. } in hits {
            let text = folder.text(name).unwrap_or_default();
            let quote = best_line(&text, &terms, &weights, &mut stems);
            let _ = writeln!(found, "{name}: {}", quote.unwrap_or_else(|| summary(&text)));
        }
        match total {
            0 => NONE.into(),
            1..=MAX_HITS => found.trim_end().into(),
            _ => format!("{found}[The best {MAX_HITS} of {total}.]"),
        }
    }

    /// The notes that match, and each term's weight: the rarer, the heavier.
    fn score(&self, terms: &[Term]) -> (Vec<Hit<'_>>, Vec<f32>) {
        let notes = self.notes.len() as f32;
        let mean = self.notes.values().map(|note| note.terms.len()).sum::<usize>() as f32 / notes;
        let counts = |note| terms.iter().map(move |term| Note::count(note, *term) as f32);
        let counts: Vec<f32> = self.notes.values().flat_map(counts).collect();
        let weight = |column| {
            let column = counts.iter().skip(column).step_by(terms.len());
            let holders = column.filter(|count| **count > 0.0).count() as f32;
            (1.0 + (notes - holders + 0.5) / (holders + 0.5)).ln()
        };
        let weights: Vec<f32> = (0..terms.len()).map(weight).collect();

        let hits = self.notes.iter().enumerate().map(|(row, (name, note))| {
            let damping = K1 * (1.0 - B + B * note.terms.len() as f32 / mean);
            let counts = counts[row * terms.len()..].iter().zip(&weights);
            let score = counts.map(|(count, weight)| weight * count / (count + damping)).sum();
            Hit { name, score, modified: note.modified }
        });
        (hits.filter(|hit| hit.score > 0.0 || terms.is_empty()).collect(), weights)
    }
}

struct Hit<'a> {
    name: &'a str,
    score: f32,
    modified: i64,
}

fn best_line(text: &str, terms: &[Term], weights: &[f32], stems: &mut Stems) -> Option<String> {
    let (mut best, mut most) = (None, 0.0);
    for line in text.lines().map(str::trim) {
        let words: Vec<_> = words(line).map(|(at, word)| (at, stems.term(word))).collect();
        let place = |term: &Term| words.iter().find(|(_, other)| other == term).map(|(at, _)| *at);
        let held = || terms.iter().zip(weights).filter_map(|(term, w)| Some((place(term)?, *w)));
        let weight: f32 = held().map(|(_, weight)| weight).sum();
        if weight > most {
            most = weight;
            best = held().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(focus, _)| (line, focus));
        }
    }
    best.map(|(line, focus)| clip(line, focus, MAX_QUOTE))
}

/// Each word and where it starts. Scripts without spaces come a character at a time, and
/// `snake_case` or `file.rs` in parts.
fn words(text: &str) -> impl Iterator<Item = (usize, &str)> {
    text.unicode_word_indices().flat_map(|(at, word)| {
        let parts = word.split(|c: char| c.is_ascii_punctuation());
        parts.filter(|part| !part.is_empty()).map(move |part| (at, part))
    })
}

/// Remembers each word's term, since stemming costs far more than a look-up.
#[derive(Default)]
struct Stems(HashMap<String, Term>);

impl Stems {
    fn of(&mut self, text: &str) -> Vec<Term> {
        words(text).map(|(_, word)| self.term(word)).collect()
    }

    fn term(&mut self, word: &str) -> Term {
        if let Some(term) = self.0.get(word) {
            return *term;
        }
        let lowercase = word.to_lowercase();
        let stem = Stemmer::create(Algorithm::English).stem(&lowercase);
        *self.0.entry(word.into()).or_insert(XxHash3_64::oneshot(stem.as_bytes()))
    }
}
