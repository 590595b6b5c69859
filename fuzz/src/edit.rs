//! A file reads as a plain decoder reads it, and an edit changes that text as `str::replace` does.
//!
//! Input: a byte of options, then `old`, `new` and the file, parted by `|`.
#![no_main]

use std::io::Read;
use std::sync::LazyLock;

use belay::Cx;
use belay::call::Task;
use belay_tools::fuzzing::{edit, shown};
use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};

/// That of a call that nobody interrupts.
static CX: LazyLock<Cx> = LazyLock::new(|| {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let (give, take) = std::sync::mpsc::channel();
    runtime.block_on(Task::cooperative(move |cx| async move { Ok(give.send(cx).is_ok()) }).join());
    take.recv().unwrap()
});

fn plain_lines(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// The text, and whether the file is well-formed Unicode.
fn decode(file: &[u8]) -> (String, bool) {
    let (encoding, mark) = Encoding::for_bom(file).unwrap_or((UTF_8, 0));
    let (mut text, is_damaged) = encoding.decode_without_bom_handling(&file[mark..]);
    if is_damaged && encoding == UTF_8 {
        let chunks = file[mark..].utf8_chunks();
        let legacy = |bytes| WINDOWS_1252.decode_without_bom_handling(bytes).0;
        text = chunks.map(|chunk| chunk.valid().to_owned() + &legacy(chunk.invalid())).collect();
    }
    (plain_lines(&text), !is_damaged)
}

/// Gives a few bytes at a time.
struct Trickle<'a>(&'a [u8], u64);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.0.by_ref().take(self.1).read(buffer)
    }
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((options, data)) = data.split_first() else { return };
    let [old, new, file] = Vec::from_iter(data.splitn(3, |byte| *byte == b'|'))[..] else { return };
    let (Ok(old), Ok(new), all) = (str::from_utf8(old), str::from_utf8(new), options & 1 == 1)
    else {
        return;
    };
    let (before, is_unicode) = decode(file);
    match shown(Trickle(file, u64::from(options >> 1) + 1)) {
        // A second byte order mark may be left out too.
        Ok(shown) => assert!(shown == before || format!("\u{feff}{shown}") == before, "{shown:?}"),
        Err(_) => assert!(before.contains('\0')),
    }

    let edited = edit(file, old, new, all, &CX);
    let (old, new) = (plain_lines(old), plain_lines(new));
    let is_clear = before.contains(&old) && (all || before.find(&old) == before.rfind(&old));
    let Ok(edited) = edited else {
        let is_fit = is_unicode && !before.contains('\0') && !old.is_empty() && old != new;
        return assert!(!(is_clear && is_fit), "{edited:?}");
    };
    // Half a UTF-16 character is kept as it is, and does not count as text.
    if old.is_empty() && !is_unicode {
        return assert_eq!(before, "\u{fffd}");
    }
    assert!(is_clear);
    let (after, expected) = (decode(&edited).0, before.replace(&old, &new));
    if is_unicode && !expected.starts_with('\u{feff}') {
        assert_eq!(after, expected);
    } else if !expected.starts_with(['ÿ', 'þ']) {
        // Legacy bytes that come to stand side by side may spell UTF-8, or a byte order mark.
        let ascii = |text: &str| text.replace(|c: char| !c.is_ascii(), "");
        assert_eq!(ascii(&after), ascii(&expected));
    }
});
