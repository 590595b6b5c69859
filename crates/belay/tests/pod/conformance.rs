//! What every journal must do. Each implementation's tests run this same file.

use std::ops::RangeInclusive;
use std::sync::Arc;

use belay::journal::{Batch, Journal, Record};
use belay::model::scripted::{Script, Step};
use belay::{ErrorKind, Pod, StoredPod};
use futures_util::future::join_all;

/// `journal` must be empty.
pub async fn check(journal: impl Journal + Clone) {
    an_unknown_pod_is_not_found(&journal).await;
    records_come_back_as_written(&journal).await;
    a_long_journal_is_read_whole_from_any_place(&journal).await;
    a_batch_can_be_repeated(&journal).await;
    only_the_latest_owner_writes(&journal).await;
    one_of_many_rivals_wins(&journal).await;
    mail_is_kept_until_a_batch_takes_it(&journal).await;
    no_letter_is_lost_to_a_reader_that_overtakes_it(&journal).await;
    pods_with_like_names_are_apart(&journal).await;
    a_pod_reopens_with_its_history_and_its_mail(journal).await;
}

fn records(seqs: RangeInclusive<u64>) -> Vec<Record> {
    seqs.map(|seq| Record { seq, time_ms: (1 << 41) + seq, body: format!("[{seq}]") }).collect()
}

fn batch(epoch: u64, records: &[Record], mail_taken: u64) -> Arc<Batch> {
    let summary = format!("{{\"turn\":{}}}", records.last().unwrap().seq);
    Arc::new(Batch { epoch, records: records.into(), summary, mail_taken })
}

async fn read_all(journal: &impl Journal, pod: &str, after: u64) -> Vec<Record> {
    let mut all: Vec<Record> = Vec::new();
    loop {
        let page = journal.read(pod, all.last().map_or(after, |last| last.seq)).await.unwrap();
        if page.is_empty() {
            return all;
        }
        all.extend(page);
    }
}

async fn an_unknown_pod_is_not_found(journal: &impl Journal) {
    assert_eq!(journal.read("nobody", 0).await.unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(journal.mail("nobody").await.unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(journal.post("nobody", "{}".into()).await.unwrap_err().kind(), ErrorKind::NotFound);
    journal.append("nobody", batch(1, &records(1..=1), 0)).await.unwrap_err();
    assert_eq!(journal.head("nobody").await.unwrap(), None);
}

async fn records_come_back_as_written(journal: &impl Journal) {
    let epoch = journal.claim("exact").await.unwrap();
    let new = journal.head("exact").await.unwrap().unwrap();
    assert_eq!((&*new.name, new.last_seq, &*new.summary), ("exact", 0, ""));
    assert_eq!(journal.read("exact", 0).await.unwrap(), []);

    let mut written = records(1..=3);
    written[0].body = r#"{ "z": 1.0, "a": "\u0000 \\ '); -- é 🧗", "z": 2 }"#.into();
    written[1].body = format!("\"{}\"", "x".repeat(6 << 20));
    journal.append("exact", batch(epoch, &written, 0)).await.unwrap();
    assert!(read_all(journal, "exact", 0).await == written);

    journal.claim("exact").await.unwrap();
    let head = journal.head("exact").await.unwrap().unwrap();
    assert_eq!((head.last_seq, &*head.summary), (3, r#"{"turn":3}"#));
    assert_eq!((head.created_ms, head.updated_ms), (new.created_ms, written[2].time_ms));
}

async fn a_long_journal_is_read_whole_from_any_place(journal: &impl Journal) {
    let (epoch, written) = (journal.claim("long").await.unwrap(), records(1..=5000));
    for part in written.chunks(1700) {
        journal.append("long", batch(epoch, part, 0)).await.unwrap();
    }
    for after in [0, 1, 2048, 4999, 5000] {
        assert!(read_all(journal, "long", after).await == written[after as usize..]);
    }
    assert_eq!(journal.read("long", u64::MAX).await.unwrap(), []);
}

/// As an owner does that could not tell whether a write went through.
async fn a_batch_can_be_repeated(journal: &impl Journal) {
    let epoch = journal.claim("again").await.unwrap();
    for last in [2, 2, 4] {
        journal.append("again", batch(epoch, &records(1..=last), 0)).await.unwrap();
    }
    assert_eq!(read_all(journal, "again", 0).await, records(1..=4));
}

async fn only_the_latest_owner_writes(journal: &impl Journal) {
    let old = journal.claim("owned").await.unwrap();
    journal.append("owned", batch(old, &records(1..=1), 0)).await.unwrap();
    journal.post("owned", "{}".into()).await.unwrap();
    let new = journal.claim("owned").await.unwrap();
    let before = journal.head("owned").await.unwrap();
    let refused = journal.append("owned", batch(old, &records(2..=3), 1 << 40)).await;
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::Owned);
    assert_eq!(journal.head("owned").await.unwrap(), before);
    assert_eq!(journal.mail("owned").await.unwrap().len(), 1);
    journal.append("owned", batch(new, &records(2..=2), 0)).await.unwrap();
    assert_eq!(read_all(journal, "owned", 0).await, records(1..=2));
}

async fn one_of_many_rivals_wins(journal: &impl Journal) {
    let epochs = join_all((0..32).map(|_| journal.claim("rivals"))).await;
    let append =
        |epoch: Result<_, _>| journal.append("rivals", batch(epoch.unwrap(), &records(1..=1), 0));
    assert_eq!(join_all(epochs.into_iter().map(append)).await.iter().flatten().count(), 1);
}

async fn mail_is_kept_until_a_batch_takes_it(journal: &impl Journal) {
    let epoch = journal.claim("mailed").await.unwrap();
    for body in ["1", "2", "2"] {
        journal.post("mailed", body.into()).await.unwrap();
    }
    let mail = journal.mail("mailed").await.unwrap();
    assert_eq!(Vec::from_iter(mail.iter().map(|letter| &*letter.body)), ["1", "2", "2"]);
    journal.append("mailed", batch(epoch, &records(1..=1), mail[1].seq)).await.unwrap();
    assert_eq!(journal.mail("mailed").await.unwrap(), mail[2..]);

    journal.append("mailed", batch(epoch, &records(2..=2), mail[2].seq)).await.unwrap();
    journal.post("mailed", "3".into()).await.unwrap();
    let later = journal.mail("mailed").await.unwrap();
    assert!(later.len() == 1 && later[0].seq > mail[2].seq, "numbers rise after the box was empty");
}

/// A pod passes over any letter with a lower number than one that it has taken.
async fn no_letter_is_lost_to_a_reader_that_overtakes_it(journal: &impl Journal) {
    journal.claim("raced").await.unwrap();
    let senders = join_all((0..200).map(|n| journal.post("raced", n.to_string())));
    let reader = async {
        let mut seen = Vec::new();
        while seen.len() < 200 {
            let mail = journal.mail("raced").await.unwrap();
            assert!(mail.starts_with(&seen), "a letter turned up before one that had been read");
            seen = mail;
            tokio::task::yield_now().await;
        }
    };
    tokio::join!(async { senders.await.into_iter().for_each(Result::unwrap) }, reader);
}

async fn pods_with_like_names_are_apart(journal: &impl Journal) {
    let names = ["a_b", "A_B", "a-b", "a_b/c"];
    let epochs = join_all(names.map(|name| journal.claim(name))).await;
    for ((name, epoch), last) in names.iter().zip(epochs).zip(1..) {
        journal.post(name, format!("{name:?}")).await.unwrap();
        journal.append(name, batch(epoch.unwrap(), &records(1..=last), 0)).await.unwrap();
    }
    for (name, last) in names.iter().zip(1..) {
        assert_eq!(read_all(journal, name, 0).await, records(1..=last));
        assert_eq!(journal.mail(name).await.unwrap().len(), 1);
    }
}

async fn a_pod_reopens_with_its_history_and_its_mail(journal: impl Journal + Clone) {
    let script = Script::new([Step::text("first"), Step::text("second")]);
    let open = || Pod::builder("real", script.model()).journal(journal.clone()).spawn();
    let pod = open().await.unwrap();
    pod.run("a NUL: \0").await.unwrap().await.unwrap();
    pod.shutdown().await.unwrap();
    let stored = StoredPod::open(journal.clone(), "real").await.unwrap();
    stored.notify("news".into(), None).await.unwrap();

    assert_eq!(open().await.unwrap().quiet().await.last_turn.unwrap().answer, "second");
    let requests = script.requests();
    let (first, second) = (requests[0].messages(), requests[1].messages());
    assert_eq!((second.len(), &second[0]), (3, &first[0]));
    assert_eq!(journal.mail("real").await.unwrap(), []);
}
