//! Ranks notes by BM25. The index is only a cache, in memory: the files are the truth.

use std::collections::HashMap;
use std::fmt::Write;

use anyhow::Result;
use belay::Cx;
use rust_stemmers::{Algorithm, Stemmer};
use rustix::fs::Stat;
use twox_hash::XxHash3_64;
use unicode_normalization::UnicodeNormalization;
use unicode_segmentation::UnicodeSegmentation;

use super::folder::{Folder, summary};
use super::watch::Watch;
use crate::files::{Stamp, stamp};
use crate::wording::clip;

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
    notes: Vec<Note>,
    /// For each term, the notes that hold it.
    holders: HashMap<Term, Vec<Holder>>,
    watch: Option<Watch>,
}

struct Note {
    name: String,
    stamp: Stamp,
    modified: i64,
    /// In terms.
    length: usize,
}

struct Holder {
    /// Its place in `notes`.
    note: u32,
    count: u32,
}

impl Index {
    pub fn refresh(&mut self, folder: &Folder, cx: &Cx) -> Result<()> {
        // Put back only at the end, so that an interrupted refresh is followed by a full one.
        let mut watch = self.watch.take();
        let stale = match watch.as_mut().and_then(|it| it.changes(folder)) {
            Some(touched) => {
                self.retain(|note| !touched.contains(&note.name));
                let found = |name: String| folder.stat(&name).map(|stat| (name, stat));
                touched.into_iter().filter_map(found).collect()
            }
            None => {
                watch = Watch::start(folder);
                let mut files: HashMap<_, _> = folder.list()?.into_iter().collect();
                self.retain(|note| {
                    let is_current = files.get(&note.name).map(stamp) == Some(note.stamp);
                    is_current && files.remove(&note.name).is_some()
                });
                files
            }
        };
        let mut stems = Stems::default();
        for (name, stat) in stale {
            cx.check()?;
            let terms = [stems.of(&name).repeat(NAME_WEIGHT), stems.of(&folder.text(&name))];
            self.add(name, &stat, terms.concat());
        }
        self.watch = watch;
        Ok(())
    }

    fn add(&mut self, name: String, stat: &Stat, mut terms: Vec<Term>) {
        terms.sort_unstable();
        for repeats in terms.chunk_by(Term::eq) {
            let holder = Holder { note: self.notes.len() as u32, count: repeats.len() as u32 };
            self.holders.entry(repeats[0]).or_default().push(holder);
        }
        let (stamp, modified, length) = (stamp(stat), stat.st_mtime, terms.len());
        self.notes.push(Note { name, stamp, modified, length });
    }

    fn retain(&mut self, mut keep: impl FnMut(&Note) -> bool) {
        let (mut places, mut kept) = (Vec::new(), 0..);
        self.notes.retain(|note| {
            let place = if keep(note) { kept.next() } else { None };
            places.push(place);
            place.is_some()
        });
        if self.notes.len() < places.len() {
            self.holders.retain(|_, holders| {
                holders.retain_mut(|holder| {
                    let Some(place) = places[holder.note as usize] else { return false };
                    holder.note = place;
                    true
                });
                !holders.is_empty()
            });
        }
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
            let text = folder.text(name);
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
        let mean = self.notes.iter().map(|note| note.length).sum::<usize>() as f32 / notes;
        let (mut scores, mut weights) = (vec![0.0; self.notes.len()], Vec::new());
        for term in terms {
            let holders = self.holders.get(term).map_or(&[][..], Vec::as_slice);
            let held = holders.len() as f32;
            let weight = (1.0 + (notes - held + 0.5) / (held + 0.5)).ln();
            for holder in holders {
                let (note, count) = (holder.note as usize, holder.count as f32);
                let damping = K1 * (1.0 - B + B * self.notes[note].length as f32 / mean);
                scores[note] += weight * count / (count + damping);
            }
            weights.push(weight);
        }
        let notes = self.notes.iter().zip(scores);
        let hits =
            notes.map(|(note, score)| Hit { name: &note.name, score, modified: note.modified });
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
        let is_accent = |c: &char| ('\u{300}'..='\u{36f}').contains(c);
        let lowercase = String::from_iter(word.nfkd().filter(|c| !is_accent(c))).to_lowercase();
        let stem = Stemmer::create(Algorithm::English).stem(&lowercase);
        *self.0.entry(word.into()).or_insert(XxHash3_64::oneshot(stem.as_bytes()))
    }
}
