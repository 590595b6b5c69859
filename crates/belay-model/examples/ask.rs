//! Streams one answer: `BELAY_MODEL=llamacpp/any cargo run -p belay-model --example ask -- Hello`

use std::process::ExitCode;

use belay_model::{Conversation, Draft, Message, Model, Progress};

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let prompt = std::env::args().skip(1).collect::<Vec<_>>().join(" ");
    ask(prompt).await.map_or_else(
        |error| {
            eprintln!("{error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

async fn ask(prompt: String) -> Result<(), Box<dyn std::error::Error>> {
    let model = Model::from_env()?;
    let mut conversation = Conversation::default();
    conversation.push(Message::User(vec![prompt.into()]));

    let mut draft = Draft::new(|progress| match progress {
        Progress::Text(piece) => print!("{piece}"),
        Progress::Reasoning(piece) => eprint!("{piece}"),
        Progress::Retry { delay, cause, .. } => eprintln!("{cause}; retrying in {delay:.1?}"),
    });
    let stop = model.ask(&conversation, &mut draft).await?;
    println!();
    eprintln!("{stop:?}, {:?}", draft.usage());
    Ok(())
}
