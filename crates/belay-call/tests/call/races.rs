//! A cancel against a call, on real threads, many times over.

use std::collections::BTreeMap;
use std::hint::spin_loop;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, mpsc};
use std::thread;

use belay_call::{Cx, Handle, Outcome, Result, Strategy, Task};
use fastrand::Rng;

use crate::support::LONG;

const RACES: u64 = 100_000;

pub fn trials() -> Vec<libtest_mimic::Trial> {
    trials! { real_time: [no_cancel_is_lost_and_no_commit_follows_one] }
}

#[derive(Default)]
struct Race {
    /// The cancel has returned.
    acknowledged: AtomicBool,
    /// The tool saw that, so its window was still open.
    in_time: AtomicBool,
    effects: AtomicU32,
    hooks: AtomicU32,
}

fn dawdle(rng: &mut Rng) {
    let scale = rng.u32(..12);
    (0..rng.u32(..1 << scale)).for_each(|_| spin_loop());
}

async fn tool(cx: Cx, race: Arc<Race>, mut rng: Rng) -> Result<()> {
    for _ in 0..rng.u8(1..4) {
        dawdle(&mut rng);
        let acknowledged = race.acknowledged.load(SeqCst);
        race.in_time.store(acknowledged, SeqCst);
        cx.commit()?;
        assert!(!acknowledged, "a commit after the cancel");
        race.effects.fetch_add(1, SeqCst);
    }
    // These end only by the cancel, so a lost one hangs the test.
    match rng.u8(..8) {
        0 => Err(cx.until_interrupted().await.into()),
        1 => Ok(cx.sleep(LONG)?),
        _ => Ok(()),
    }
}

fn cancel_each(calls: &mpsc::Receiver<(Handle, Arc<Race>, Rng)>) {
    // It spins first, as a thread that has to be woken would lose nearly every race.
    let next = || (0..500).find_map(|_| calls.try_recv().ok()).or_else(|| calls.recv().ok());
    while let Some((call, race, mut rng)) = next() {
        // Most aim at the open window, which is brief beside the rest of a call.
        let patience = if rng.u8(..4) == 0 { 0 } else { 300 };
        let _ = (0..patience).any(|_| call.started_at().is_some());
        dawdle(&mut rng);
        call.cancel();
        race.acknowledged.store(true, SeqCst);
        assert!(call.interrupted() || call.finished_at().is_some(), "a lost cancel");
    }
}

async fn no_cancel_is_lost_and_no_commit_follows_one() {
    let (to_cancel, calls) = mpsc::sync_channel(16);
    let canceller = thread::spawn(move || cancel_each(&calls));
    let mut tally = BTreeMap::<_, u32>::new();
    for seed in 0..RACES {
        let (race, mut rng) = (Arc::<Race>::default(), Rng::with_seed(seed));
        let strategy = match rng.u8(..100) {
            0 => Strategy::Thread,
            1..50 => Strategy::Task,
            _ => Strategy::Inline,
        };
        let (in_tool, in_hook, tools_rng) = (race.clone(), race.clone(), rng.fork());
        let task = Task::cooperative(|cx| tool(cx, in_tool, tools_rng));
        let task = task.strategy(strategy).grace(LONG).on_interrupt(async move || {
            in_hook.hooks.fetch_add(1, SeqCst);
            Ok(())
        });
        to_cancel.send((task.handle(), race.clone(), rng)).unwrap();
        let report = task.join().await;

        let (interrupted, acted) = (report.interrupt.is_some(), race.effects.load(SeqCst) > 0);
        let truthful = match report.outcome {
            Outcome::Ok(()) => acted,
            Outcome::NotStarted => interrupted && !acted,
            Outcome::Interrupted(_) => interrupted && acted,
            _ => false,
        };
        assert!(truthful && report.committed == acted, "seed {seed}: {report:?}");
        assert!(interrupted || !race.in_time.load(SeqCst), "seed {seed}: a lost cancel");
        assert_eq!(race.hooks.load(SeqCst), u32::from(interrupted), "seed {seed}");
        *tally.entry(report.outcome.name()).or_default() += 1;
    }
    drop(to_cancel);
    canceller.join().unwrap();
    eprintln!("{RACES} races: {tally:?}");
    assert_eq!(tally.len(), 3, "the cancel should land before, during and after a call");
}
